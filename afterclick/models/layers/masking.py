"""Pools and softmax that ignore padding, and give zeros where there is nothing else."""

import torch
from torch import Tensor

EXCLUDED = -3e4  # exp gives exactly 0; finite, even in float16, so that an empty row is not NaN


def masked_softmax(scores: Tensor, mask: Tensor, scale: float = 1.0) -> Tensor:
    """Softmax of the scaled scores over their last dimension. The mask broadcasts."""
    # On a CPU, arithmetic with the small mask is several times faster than masked_fill on the scores.
    keep = mask.to(scores.dtype)
    return torch.add((1 - keep) * EXCLUDED, scores, alpha=scale).softmax(-1) * keep


def masked_sum(sequence: Tensor, mask: Tensor) -> Tensor:
    """R×L×D and R×L to R×D."""
    return (sequence * mask.unsqueeze(-1)).sum(1)


def masked_mean(sequence: Tensor, mask: Tensor) -> Tensor:
    """R×L×D and R×L to R×D."""
    return masked_sum(sequence, mask) / mask.sum(1, keepdim=True).clamp(min=1)


def average(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of all the values that the mask keeps."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def later_count(mask: Tensor) -> Tensor:
    """For each position of an R×L mask, how many of the positions after it are set."""
    return mask.sum(1, keepdim=True) - mask.long().cumsum(1)

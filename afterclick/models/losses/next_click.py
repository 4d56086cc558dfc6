"""DIEN's auxiliary loss, which DMIN shares: each state tells the next click from a sampled item.

Negatives are drawn from the candidates of the batch, so that they follow what the shop really shows.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding, softplus

from afterclick.models.base import Embedded
from afterclick.models.layers.masking import average


def next_click_loss(states: Tensor, clicks: Tensor, negatives: Tensor, mask: Tensor) -> Tensor:
    """All R×L×D but the R×L mask. The state after click l must not have seen click l + 1."""
    earlier = states[:, :-1]
    losses = softplus(-(earlier * clicks[:, 1:]).sum(-1)) + softplus((earlier * negatives[:, 1:]).sum(-1))
    return average(losses, mask[:, :-1])


def sample_negatives(x: Embedded) -> Tensor:
    """R×L×D: for each click, a real candidate of a random request."""
    requests, length = x.history_mask.shape
    rows = torch.randint(requests, (requests, length), device=x.history.device)
    shown = x.batch.candidate_mask.sum(1)[rows]
    columns = (torch.rand(rows.shape, device=rows.device) * shown).long()
    return embedding(rows * x.candidates.shape[1] + columns, x.candidates.flatten(0, 1))

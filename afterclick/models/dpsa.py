"""Dual-Phase Synergistic Attention, from "Trigger Relevancy and Diversity Inefficiency with Dual-Phase
Synergistic Attention in Shopee Recommendation Ads System" (AdKDD 2024).

It reads plain embeddings and adds no loss, so it fits any PyTorch ranking model.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import pad

from afterclick.models.layers.masking import masked_softmax
from afterclick.models.layers.mlp import CrossMLP, mlp


class RelevanceSignal(nn.Module):
    """Phase 1, equations 1 and 2: how closely this user's clicks follow the triggers they were made under."""

    def __init__(self, width: int, length: int, signal_width: int, hidden: int) -> None:
        super().__init__()
        self.length = length
        self.relevance = CrossMLP(width, [hidden, width])  # a1
        self.condense = mlp(length * width, [hidden], signal_width)  # a2

    def forward(self, clicks: Tensor, click_triggers: Tensor, mask: Tensor) -> Tensor:
        relevance = self.relevance(clicks, click_triggers) * mask.unsqueeze(-1)
        relevance = pad(relevance, (0, 0, self.length - relevance.shape[1], 0))  # or crop the oldest
        signal: Tensor = self.condense(relevance.flatten(1))
        return signal * mask.any(1, keepdim=True)


class EnhancedAttention(nn.Module):
    """Phase 2, equations 3 to 7: attention over clicks, stressing those made under a similar trigger."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.scale = width**-0.5
        self.relevance = CrossMLP(width, [hidden, width])  # a3
        self.emphasis = mlp(width, [min(hidden, width)], width)  # a4

    def forward(
        self, trigger: Tensor, clicks: Tensor, click_triggers: Tensor, mask: Tensor, candidates: Tensor
    ) -> Tensor:
        emphasis = 2 * self.emphasis(self.relevance(trigger.unsqueeze(1), click_triggers)).sigmoid()
        enhanced: Tensor = clicks * emphasis
        return masked_softmax(candidates @ enhanced.mT, mask.unsqueeze(1), self.scale) @ enhanced


class DPSAOutput(NamedTuple):
    """Append both to the input of your model's head. A phase that is switched off has width zero."""

    signal: Tensor  # R×signal_width
    attended: Tensor  # R×N×attended_width


class DPSA(nn.Module):
    """Both phases, for embeddings of `width` D. Phase 1 reads the newest `length` clicks.

    The four networks each have one hidden layer, 2D wide unless `hidden` is hparams; a4's is at most D wide.
    """

    def __init__(
        self,
        width: int,
        length: int,
        signal_width: int = 32,
        *,
        hidden: int | None = None,
        phase1: bool = True,
        phase2: bool = True,
    ) -> None:
        super().__init__()
        hidden = hidden or 2 * width
        self.phase1 = RelevanceSignal(width, length, signal_width, hidden) if phase1 else None
        self.phase2 = EnhancedAttention(width, hidden) if phase2 else None
        self.signal_width = signal_width if phase1 else 0
        self.attended_width = width if phase2 else 0

    def forward(
        self, trigger: Tensor, clicks: Tensor, click_triggers: Tensor, mask: Tensor, candidates: Tensor
    ) -> DPSAOutput:
        """Read R requests.

        Args:
            trigger: R×D, the item that each request was made under.
            clicks: R×L×D, past clicks, newest last and padded on the left.
            click_triggers: R×L×D, the trigger that each of those clicks was made under.
            mask: R×L, true where there is a click and it had a trigger.
            candidates: R×N×D, the items to score.
        """
        return DPSAOutput(
            self.phase1(clicks, click_triggers, mask) if self.phase1 else trigger[:, :0],
            self.phase2(trigger, clicks, click_triggers, mask, candidates)
            if self.phase2
            else candidates[..., :0],
        )

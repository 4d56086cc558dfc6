"""What a model reads: R requests, each with L past clicks and N candidates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from afterclick.models.inputs import ID, PADDING


@dataclass(frozen=True, kw_only=True)
class Batch:
    """An item is F indices. Sequences are newest last and left-padded; candidates are right-padded."""

    user: Tensor  # R×U indices: the user's id, profile and context
    trigger: Tensor  # R×F, all PADDING where there is none
    history: Tensor  # R×L×F: clicks before the trigger's own
    history_triggers: Tensor  # R×L×F: the trigger that each was made under
    history_ages: Tensor  # R×L, below AGE_BUCKETS
    carts: Tensor  # R×K×F
    purchases: Tensor  # R×K×F
    candidates: Tensor  # R×N×F
    trigger_relations: Tensor  # R×L int16: the relation code from each click to the trigger
    relations: Tensor  # R×N×L int16: the relation code from each click to each candidate
    request_counts: Tensor  # R×Q floats: ranks, spread about 0 with a variance near 1
    counts: Tensor  # R×N×C floats, likewise
    clicked: Tensor  # R×N floats; zeros when serving
    purchased: Tensor  # R×N floats
    # R×N: how many items each candidate of a retrieved list stands for. 0 for an impression, and for padding.
    list_weights: Tensor | None = None

    @property
    def has_trigger(self) -> Tensor:
        return self.trigger[:, ID] != PADDING

    @property
    def history_mask(self) -> Tensor:
        return self.history[..., ID] != PADDING

    @property
    def candidate_mask(self) -> Tensor:
        return self.candidates[..., ID] != PADDING

    def to(self, device: torch.device) -> Self:
        return self.map(lambda tensor: tensor.to(device, non_blocking=True))

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: change(each) for name, each in vars(self).items() if each is not None})

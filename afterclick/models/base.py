"""What every ranking model is: a `predict` method from embedded requests to click logits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from afterclick.models.batch import Batch
from afterclick.models.config import ModelConfig
from afterclick.models.inputs import ATTRIBUTE, UNKNOWN, InputSizes
from afterclick.models.layers.embeddings import FieldEmbedding, ItemEmbedding
from afterclick.models.layers.masking import average
from afterclick.models.losses.listwise import list_losses

_LEVEL_WEIGHT = 0.05


@dataclass(frozen=True, kw_only=True)
class Embedded:
    """A batch as vectors. Padding has a vector too, so every pool and softmax needs its mask."""

    batch: Batch
    user: Tensor  # R×user_width
    trigger: Tensor  # R×D; a learned vector where there is none
    history: Tensor  # R×L×D
    history_triggers: Tensor  # R×L×D
    candidates: Tensor  # R×N×D
    history_mask: Tensor  # R×L

    def history_like(self, items: Tensor) -> Tensor:
        """R×N×F indices to R×N×L: which clicks share each item's attribute."""
        return share_attribute(items.unsqueeze(2), self.batch.history.unsqueeze(1))

    @property
    def matching_mask(self) -> Tensor:
        """R×L: the clicks that share the trigger's attribute."""
        return share_attribute(self.batch.trigger.unsqueeze(1), self.batch.history)


def share_attribute(items: Tensor, others: Tensor) -> Tensor:
    """Padding and missing attributes match nothing, not even each other. The two sides broadcast."""
    attribute = items[..., ATTRIBUTE]
    return (attribute == others[..., ATTRIBUTE]) & (attribute > UNKNOWN)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    click: Tensor  # R×N logits
    purchase: Tensor | None = None  # R×N logits of a purchase per impression
    auxiliary_loss: Tensor | float = 0.0  # already weighted; training only
    intensity: Tensor | None = None  # R, in [0, 1]: how much the user is after things like the trigger
    diagnostics: Mapping[str, Tensor] = field(default_factory=dict)  # scalars worth logging; training only

    @property
    def outputs(self) -> dict[str, Tensor]:
        """What scoring reads."""
        named = {"click": self.click, "purchase": self.purchase, "intensity": self.intensity}
        return {name: values for name, values in named.items() if values is not None}

    def loss(self, batch: Batch, *, calibrated: bool = True) -> Tensor:
        """Binary cross-entropy over impressions, a softmax over each retrieved list, and the auxiliary loss.

        A softmax leaves the level of a list's logits free. Where no impressions set it, the odds are drawn
        to add up to 1, which makes a score the chance that its item is the one wanted next.
        """
        losses = binary_cross_entropy_with_logits(self.click, batch.clicked, reduction="none")
        weights = batch.list_weights
        if weights is not None:
            by_list, log_total = list_losses(self.click, batch.clicked, weights)
            by_list = by_list if calibrated else by_list + _LEVEL_WEIGHT * log_total.square()
            losses = losses * (weights == 0) + pad(by_list.unsqueeze(1), (0, losses.shape[1] - 1))
        if self.purchase is not None:
            stands_for = None if weights is None else weights.clamp(min=1)
            losses = losses + binary_cross_entropy_with_logits(
                self.purchase, batch.purchased, stands_for, reduction="none"
            )
        return average(losses, batch.candidate_mask) + self.auxiliary_loss


class RankingModel(nn.Module, ABC):
    """Holds the embeddings that all models have. A subclass adds its layers and writes `predict`."""

    # Whether `predict` runs the same operations whatever the batch holds and however large it is.
    # Each class says so for itself, since a subclass may add a branch.
    exportable: ClassVar[bool] = False

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__()
        self.config = config.pinned()
        self.hyperparameters = config.hyperparameters
        self.sizes = sizes
        self.width = self.hyperparameters.width
        self.user_width = len(sizes.user_fields) * self.width // 2
        self.items = ItemEmbedding(sizes.item_fields, self.width, self.hyperparameters.id_dropout)
        self.users = FieldEmbedding(sizes.user_fields, self.width // 2, self.hyperparameters.id_dropout)

    @abstractmethod
    def predict(self, x: Embedded) -> Prediction:
        """Outside training, a candidate's score may not depend on the other candidates or requests."""

    def embed(self, batch: Batch) -> Embedded:
        parts = [batch.trigger.unsqueeze(1), batch.history, batch.history_triggers, batch.candidates]
        vectors = self.items(torch.cat(parts, 1)).split([part.shape[1] for part in parts], 1)
        trigger, history, history_triggers, candidates = vectors
        return Embedded(
            batch=batch,
            user=self.users(batch.user).flatten(1),
            trigger=trigger.squeeze(1),
            history=history,
            history_triggers=history_triggers,
            candidates=candidates,
            history_mask=batch.history_mask,
        )

    def forward(self, batch: Batch) -> Prediction:
        return self.predict(self.embed(batch))

    if TYPE_CHECKING:

        def __call__(self, batch: Batch) -> Prediction: ...

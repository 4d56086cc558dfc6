"""The validation sample, on which training chooses its best weights and calibrates them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from afterclick.errors import InputError
from afterclick.features.encoding.encoder import BoundEncoder
from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.inference.ranker import SCORING_SLOTS, chunks
from afterclick.metrics import Floats, Labels, auc, log_loss, sigmoid
from afterclick.models.base import RankingModel
from afterclick.models.batch import Batch
from afterclick.models.losses.listwise import list_losses
from afterclick.training.process_group import ProcessGroup

_MOST_LISTS = 6000  # of a shard
_OFFSET_SPREAD = 0.25  # how far, before seeing validation data, the offset is expected to lie from ln(rate)


@dataclass(frozen=True)
class ValidationResult:
    auc: float | None
    loss: float | None
    offset: float


def sample(dataset: Dataset, split: str, enough: int = 250_000) -> Iterator[Features]:
    """Whole shards of a split, and so a random sample of its users, until there are enough impressions."""
    impressions = 0
    for shard in dataset.shards(split):
        if shard.impressions and impressions < enough:
            impressions += shard.impressions
            yield shard.features()


class ValidationSet:
    """Each worker encodes and scores a share of the sample; all see the verdict on the whole of it."""

    def __init__(
        self,
        dataset: Dataset,
        encoder: BoundEncoder,
        device: torch.device,
        group: ProcessGroup,
        split: str = "validation",
    ) -> None:
        self._group, self._device = group, device
        self._batches = _batches(sample(dataset, split), encoder, device, group)
        self._clicked = self._collect([batch.clicked for batch in self._batches]) > 0
        self.click_rate = float(self._clicked.mean()) if len(self._clicked) else 0.0

    @torch.no_grad()
    def judge(self, network: RankingModel, negative_rate: float) -> ValidationResult:
        logits = self._collect([network(batch).click for batch in self._batches])
        if not np.isfinite(logits).all():
            raise InputError("Training diverged: its scores are not finite. Lower train.learning_rate.")
        offset = fit_offset(self._clicked, logits, math.log(negative_rate))
        return ValidationResult(
            auc(self._clicked, logits), log_loss(self._clicked, sigmoid(logits + offset)), offset
        )

    def _collect(self, values: list[torch.Tensor]) -> Floats:
        """The values of real candidates, from all workers."""
        real = [v[batch.candidate_mask].float() for v, batch in zip(values, self._batches, strict=True)]
        (joined,) = self._group.concatenate([torch.cat([torch.empty(0, device=self._device), *real])])
        return joined.cpu().numpy().astype(np.float64)


class ValidationLists:
    """The same for retrieved lists, which say more of a model than AUC on sampled negatives does."""

    def __init__(
        self, examples: Dataset, encoder: BoundEncoder, device: torch.device, group: ProcessGroup
    ) -> None:
        self._group, self._device = group, device
        self._batches = _batches(map(_lists_among, sample(examples, "validation")), encoder, device, group)

    @torch.no_grad()
    def loss(self, network: RankingModel) -> float | None:
        losses = [torch.empty(0, device=self._device)]
        for batch in self._batches:
            assert batch.list_weights is not None
            losses.append(list_losses(network(batch).click, batch.clicked, batch.list_weights)[0])
        (joined,) = self._group.concatenate([torch.cat(losses)])
        return joined.mean().item() if len(joined) else None


def _lists_among(features: Features) -> Features:
    weights = features.list_weights
    lists = np.flatnonzero([] if weights is None else weights[features.offsets[:-1]])
    return features.take(lists[:: 1 + len(lists) // _MOST_LISTS])


def _batches(
    shards: Iterable[Features], encoder: BoundEncoder, device: torch.device, group: ProcessGroup
) -> list[Batch]:
    """This worker's share."""
    batches = []
    for features in shards:
        lengths = np.diff(features.offsets)
        every_chunk = list(chunks(np.argsort(features.shapes, kind="stable"), lengths, SCORING_SLOTS))
        mine = every_chunk[group.rank :: group.size]
        batches += [encoder.batch(features.take(chunk)).to(device) for chunk in mine]
    return batches


def fit_offset(clicked: Labels, logits: Floats, expected: float) -> float:
    """The shift of the logits that makes predicted clicks match observed ones.

    It is drawn towards `expected`, the exact correction for down-sampling, as far as the clicks are few.
    """
    offset, prior = expected, _OFFSET_SPREAD**-2
    for _ in range(30):
        predicted = sigmoid(logits + offset)
        slope = (clicked - predicted).sum() - prior * (offset - expected)
        move = float(np.clip(slope / ((predicted * (1 - predicted)).sum() + prior), -1, 1))
        offset += move
        if abs(move) < 1e-6:
            break
    return offset

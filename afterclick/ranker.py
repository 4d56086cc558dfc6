"""A trained model with all that it needs to turn features into click probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import logsigmoid

from afterclick.features.catalogue import Catalogue
from afterclick.features.encoder import BoundEncoder, Encoder
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.models.base import Prediction, RankingModel
from afterclick.models.batch import Batch
from afterclick.models.tracing import traced

Indices = NDArray[np.intp]

SCORING_SLOTS = 4096  # padded candidates in one forward pass; more would spill out of the CPU's cache


@dataclass(frozen=True)
class Scores:
    click: NDArray[np.float32]  # a probability for each candidate
    purchase: NDArray[np.float32] | None  # the same, from models that predict purchases
    intensity: NDArray[np.float32] | None  # for each request, how much the trigger drives it


@dataclass(frozen=True, kw_only=True)
class Ranker:
    spec: FeatureSpec
    encoder: Encoder
    network: RankingModel  # frozen, on the CPU
    offset: float = 0.0  # added to click logits; undoes down-sampling and follows the latest click rate
    calibrated: bool = True  # false when it learnt from sampled negatives
    _traces: list[Callable[[Batch], Prediction]] = field(default_factory=list, init=False, repr=False)

    def bind(self, catalogue: Catalogue) -> "Scorer":
        """A scorer for features whose items are rows of this catalogue."""
        return Scorer(self, self.encoder.bind(catalogue))

    def predict(self, batch: Batch) -> Prediction:
        """A lone request, as in serving, goes through a trace of the network that the first one makes."""
        alone = len(batch.user) == 1
        if alone and not self._traces:
            self._traces.append(traced(self.network, batch))
        with torch.inference_mode():
            return self._traces[0](batch) if alone else self.network(batch)


@dataclass(frozen=True)
class Scorer:
    ranker: Ranker
    encoder: BoundEncoder

    def score(self, features: Features) -> Scores:
        """Scores in the order of the candidates, for any number of requests."""
        if features.requests == 1:
            return self._score_together(features)
        if not features.requests:
            return Scores(np.empty(0, np.float32), None, None)
        lengths = np.diff(features.offsets)
        order = np.argsort(features.shapes, kind="stable")
        parts = [self._score_together(features.take(c)) for c in chunks(order, lengths, SCORING_SLOTS)]
        candidate_order = features.candidates_of(order)[1]
        return Scores(
            click=_unsorted([part.click for part in parts], candidate_order),
            purchase=_unsorted_if_any([part.purchase for part in parts], candidate_order),
            intensity=_unsorted_if_any([part.intensity for part in parts], order),
        )

    def _score_together(self, features: Features) -> Scores:
        batch = self.encoder.batch(features)
        prediction = self.ranker.predict(batch)
        real = batch.candidate_mask.numpy()
        click = torch.sigmoid(prediction.click.float() + self.ranker.offset).numpy()[real]
        purchase = intensity = None
        if prediction.purchase is not None:
            # Down-sampling inflates clicks and purchases alike, so their ratio needs no correction.
            log_ratio = logsigmoid(prediction.purchase.float()) - logsigmoid(prediction.click.float())
            purchase = (click * log_ratio.exp().numpy()[real]).clip(max=1)
        if prediction.intensity is not None:
            intensity = prediction.intensity.float().numpy()
        return Scores(click, purchase, intensity)


def chunks(requests: Indices, lengths: NDArray[np.integer], slots: int) -> Iterator[Indices]:
    """Runs of these requests that fit in `slots` once padded to their longest; a longer one goes alone."""
    while len(requests):
        widths = np.maximum.accumulate(lengths[requests[:slots]])
        fitting = max(1, np.count_nonzero(widths * np.arange(1, len(widths) + 1) <= slots))
        yield requests[:fitting]
        requests = requests[fitting:]


def _unsorted(parts: list[NDArray[np.float32]], order: Indices) -> NDArray[np.float32]:
    values = np.empty(len(order), np.float32)
    values[order] = np.concatenate(parts)
    return values


def _unsorted_if_any(parts: list[NDArray[np.float32] | None], order: Indices) -> NDArray[np.float32] | None:
    present = [part for part in parts if part is not None]
    return _unsorted(present, order) if present else None

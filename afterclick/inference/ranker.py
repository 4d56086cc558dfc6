"""A trained model with all that it needs to turn features into click probabilities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.encoder import BoundEncoder, Encoder
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.metrics import sigmoid
from afterclick.models.base import RankingModel
from afterclick.objective.config import Objective
from afterclick.objective.sales import BoundSalesModel, SalesModel
from afterclick.retrieval.retriever import BoundRetriever, Retriever, with_scores

if TYPE_CHECKING:
    from afterclick.inference.exported import ExportedNetwork

Indices = NDArray[np.intp]

SCORING_SLOTS = 4096  # padded candidates in one forward pass; more would spill out of the CPU's cache
_MOST_LOGIT = 30


@dataclass(frozen=True)
class Scores:
    click: NDArray[np.float32]  # a probability for each candidate
    purchase: NDArray[np.float32] | None  # the same, from models that predict purchases
    intensity: NDArray[np.float32] | None  # for each request, how much the trigger drives it
    sales: NDArray[np.float32] | None = None  # expected purchases or GMV, where that is the objective
    # From a model that is not calibrated. Against a few sampled negatives every good item scores nearly 1,
    # and only the odds are in proportion to the chances, as a boost or a price needs them to be.
    odds: NDArray[np.float32] | None = None

    @property
    def chances(self) -> NDArray[np.float32]:
        return self.click if self.odds is None else self.odds

    @property
    def expected(self) -> NDArray[np.float32]:
        """What the order maximises: each candidate's expected clicks, purchases or GMV. Never negative."""
        return self.chances if self.sales is None else self.sales


@dataclass(frozen=True, kw_only=True)
class Ranker:
    spec: FeatureSpec
    encoder: Encoder
    network: RankingModel  # in evaluation mode, on the CPU
    offset: float = 0.0  # added to click logits; undoes down-sampling and follows the latest click rate
    calibrated: bool = True  # false when it learnt from sampled negatives
    retriever: Retriever | None = None  # a bundle of format 1 has none
    sales: SalesModel | None = None  # unless the objective is clicks
    onnx: bytes | None = None  # the network's operations, exported for scoring one request at a time

    @property
    def objective(self) -> Objective:
        return self.sales.objective if self.sales else "clicks"

    def bind(self, catalogue: Catalogue) -> "Scorer":
        """A scorer for features whose items are rows of this catalogue."""
        retriever = self.retriever.bind(catalogue, self.spec) if self.retriever else None
        sales = self.sales.bind(catalogue) if self.sales else None
        return Scorer(self, self.encoder.bind(catalogue), retriever, sales)

    @cached_property
    def exported(self) -> "ExportedNetwork | None":
        if not self.onnx:
            return None
        from afterclick.inference.exported import ExportedNetwork  # training must import without ONNX

        weights = {name: weight.numpy() for name, weight in self.network.state_dict().items()}
        return ExportedNetwork(self.onnx, weights)


@dataclass(frozen=True)
class Scorer:
    ranker: Ranker
    encoder: BoundEncoder
    retriever: BoundRetriever | None
    sales: BoundSalesModel | None

    def score(self, features: Features) -> Scores:
        """Scores in the order of the candidates, for any number of requests."""
        scores = self._network_scores(features)
        if self.sales is None or not features.requests:
            return scores
        purchases = scores.chances * self.sales.conversion(features)
        return replace(
            scores, purchase=purchases.clip(max=1), sales=purchases * self.sales.worth_of(features)
        )

    def _network_scores(self, features: Features) -> Scores:
        if features.requests == 1 and (exported := self.ranker.exported):
            return self._probabilities(exported(self.encoder.inputs(self._with_retrieval(features))), real=0)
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
            odds=_unsorted_if_any([part.odds for part in parts], candidate_order),
        )

    def unknown_share(self, features: Features) -> float:
        """The share of candidates whose id neither the network nor retrieval has learnt."""
        return (
            1 - np.count_nonzero(self._knows[features.items]) / len(features.items)
            if len(features.items)
            else 0
        )

    @cached_property
    def _knows(self) -> Array:
        return self.encoder.knows | (self.retriever.knows if self.retriever else False)

    def _with_retrieval(self, features: Features) -> Features:
        if self.retriever is None:
            return features
        return with_scores(features, self.retriever.scores(features), self.retriever.columns)

    def _score_together(self, features: Features) -> Scores:
        batch = self.encoder.batch(self._with_retrieval(features))
        with torch.inference_mode():
            outputs = {name: values.numpy() for name, values in self.ranker.network(batch).outputs.items()}
        return self._probabilities(outputs, real=batch.candidate_mask.numpy())

    def _probabilities(self, outputs: Mapping[str, Array], real: Array | int) -> Scores:
        """`real` picks the candidates out of requests × slots."""
        logits, purchase = outputs["click"][real], None
        click: Array = sigmoid(logits + np.float32(self.ranker.offset))
        if "purchase" in outputs:
            # Down-sampling inflates clicks and purchases alike, so their ratio needs no correction.
            purchase = (click / sigmoid(logits) * sigmoid(outputs["purchase"][real])).clip(max=1)
        odds = None if self.ranker.calibrated else np.exp(logits.clip(max=_MOST_LOGIT))
        return Scores(click, purchase, outputs.get("intensity"), odds=odds)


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

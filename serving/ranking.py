"""One request through one model: retrieval, features, scores, then the caller's rules."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from afterclick.errors import InputError
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.inference.candidates import DEFAULT_K, Model, score_candidates
from afterclick.inference.ranker import Indices, Scores
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.graph import intent_kinds
from afterclick.serving.messages import RankedItem, RankRequest


@dataclass(frozen=True)
class Ranking:
    trigger_id: str | None
    items: list[RankedItem]
    intensity: float | None
    scored: int  # how many candidates the model saw
    unknown_share: float  # of those


class Stopwatch:
    """Reports the seconds from one lap to the next."""

    def __init__(self, report: Callable[[str, float], None] = lambda stage, seconds: None) -> None:
        self._report = report
        self._since = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self._report(stage, now - self._since)
        self._since = now


def rank(
    request: RankRequest,
    model: Model,
    aggregates: Aggregates | None,
    history: History,
    now: int,
    stopwatch: Stopwatch,
    external: LiveValues | None = None,
) -> Ranking:
    """`aggregates` is None only for `passthrough`, when there are no counts for its spec."""
    spec, catalogue, scorer = model.spec, model.catalogue, model.scorer
    if request.bids and scorer and not model.calibrated:
        raise InputError(
            f"bids: {model.version} learnt from sampled negatives, so it gives no probabilities."
        )
    digs_deep = request.bids or request.max_per_category  # these can bring an item up from far down
    found = score_candidates(
        model,
        aggregates,
        history,
        user_id=request.user_id,
        now=now,
        triggers=request.triggers,
        context={**(request.context or {}), "scenario": request.scenario},
        offered=request.candidates,
        exclude=request.exclude or (),
        wanted=MAX_RETRIEVED if digs_deep else 2 * (request.k or 0),
        external=external,
        lap=stopwatch.lap,
    )
    trigger_id, candidates, rows, _, scores, unknown_share = found

    order = found.order(_bids(request, candidates))
    k = request.k or (DEFAULT_K if request.candidates is None else len(candidates))
    if request.max_per_category:
        order = _capped(order, catalogue.values("category", rows[order]), request.max_per_category)
    items = _items(candidates, scores, order[:k])
    if request.explain and aggregates is not None and items:
        shown = [item["item_id"] for item in items]
        kinds = intent_kinds(spec, catalogue, aggregates, now=now, trigger_id=trigger_id, candidates=shown)
        for item, kind in zip(items, kinds, strict=True):
            item["intent"] = kind
    intensity = None if scores.intensity is None else float(scores.intensity[0])
    return Ranking(trigger_id, items, intensity, len(candidates) if scorer else 0, unknown_share)


def _bids(request: RankRequest, candidates: list[str]) -> NDArray[np.float64] | float:
    bids = request.bids
    return np.array([bids.get(item_id, 1.0) for item_id in candidates]) if bids else 1.0


def _capped(order: Indices, categories: list[str | None], cap: int) -> Indices:
    """The first `cap` of each category, and every item that has none."""
    seen: Counter[str | None] = Counter()
    kept = []
    for category in categories:
        seen[category] += 1
        kept.append(category is None or seen[category] <= cap)
    return order.compress(kept)


def _items(candidates: list[str], scores: Scores, top: Indices) -> list[RankedItem]:
    pairs = zip(top.tolist(), scores.click[top].tolist(), strict=True)
    items: list[RankedItem] = [{"item_id": candidates[index], "score": score} for index, score in pairs]
    if scores.purchase is not None:
        for item, purchase in zip(items, scores.purchase[top].tolist(), strict=True):
            item["purchase_score"] = purchase
    return items

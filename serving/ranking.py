"""From a rank request to the items of its reply."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from afterclick.config.rules import Rules, rules_for
from afterclick.errors import InputError
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.inference.candidates import Model
from afterclick.inference.lists import ListQuery, MadeList, make_list
from afterclick.online.snapshots import Snapshots
from afterclick.retrieval.graph import intent_kinds
from afterclick.retrieval.rules.bound import bind_rules
from afterclick.retrieval.rules.columns import field_values
from afterclick.serving.context import check_context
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


def aggregates_for(model: Model, snapshots: Snapshots) -> Aggregates | None:
    if model.scorer is None and not snapshots.has_aggregates(model.spec):
        return None  # passthrough needs counts only to retrieve and to explain
    return snapshots.aggregates(model.spec)


def rank(
    request: RankRequest,
    model: Model,
    aggregates: Aggregates | None,
    history: History,
    now: int,
    stopwatch: Stopwatch,
    external: LiveValues | None = None,
    scenario_rules: Mapping[str, Rules] = {},
) -> Ranking:
    """`aggregates` is None only for `passthrough`, when there are no counts for its spec."""
    spec, catalogue, scorer = model.spec, model.catalogue, model.scorer
    if request.bids and scorer and not model.calibrated:
        raise InputError(
            f"bids: {model.version} learnt from sampled negatives, so it gives no probabilities."
        )
    if request.context:
        check_context(request.context, model)
    query = ListQuery(
        user_id=request.user_id,
        now=now,
        triggers=request.triggers,
        context={**(request.context or {}), "scenario": request.scenario},
        candidates=request.candidates,
        k=request.k,
        exclude=request.exclude or (),
        max_per_category=request.max_per_category,
        bids=request.bids,
        rules=bind_rules(rules_for(request.scenario, scenario_rules) | {"": request}, catalogue),
    )
    made = make_list(query, model, aggregates, history, external, stopwatch.lap)
    trigger_id, candidates, rows, _, scores, unknown_share = made.candidates
    items = _items(made)
    if fields := query.rules.fields:
        for item, values in zip(items, field_values(catalogue, fields, rows[made.shown]), strict=True):
            cast(dict[str, object], item).update({**values, "item_id": item["item_id"]})
    if request.explain and aggregates is not None and items:
        shown = made.item_ids
        kinds = intent_kinds(spec, catalogue, aggregates, now=now, trigger_id=trigger_id, candidates=shown)
        for item, kind in zip(items, kinds, strict=True):
            item["intent"] = kind
    intensity = None if scores.intensity is None else float(scores.intensity[0])
    return Ranking(trigger_id, items, intensity, len(candidates) if scorer else 0, unknown_share)


def _items(made: MadeList) -> list[RankedItem]:
    scores, top = made.candidates.scores, np.array(made.shown, np.intp)
    pairs = zip(made.item_ids, scores.click[top].tolist(), strict=True)
    items: list[RankedItem] = [{"item_id": item_id, "score": score} for item_id, score in pairs]
    if scores.purchase is not None:
        for item, purchase in zip(items, scores.purchase[top].tolist(), strict=True):
            item["purchase_score"] = purchase
    return items

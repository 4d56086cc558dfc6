"""A live model, and its scores for one request's candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.inference.ranker import Scorer, Scores

DEFAULT_K = 20


@dataclass(frozen=True)
class Model:
    """A version, ready to answer. Without a scorer it is `passthrough`, which keeps the order it is given."""

    version: str
    spec: FeatureSpec
    catalogue: Catalogue
    scorer: Scorer | None

    @property
    def calibrated(self) -> bool:
        return self.scorer is not None and self.scorer.ranker.calibrated


class Candidates(NamedTuple):
    trigger_id: str | None
    item_ids: list[str]
    rows: Array
    available: Array
    scores: Scores
    unknown_share: float


def triggers_at(given: Sequence[str], history: History, now: int, spec: FeatureSpec) -> list[str]:
    """Those given, else the user's last click if it is recent."""
    return list(given) or [*filter(None, [history.trigger_at(now, spec)])]


def score_candidates(
    model: Model,
    aggregates: Aggregates | None,
    history: History,
    candidates: list[str],
    *,
    user_id: str,
    now: int,
    triggers: Sequence[str],
    context: Mapping[str, str | None],
    external: LiveValues | None,
    lap: Callable[[str], None],
) -> Candidates:
    spec, catalogue, scorer = model.spec, model.catalogue, model.scorer
    trigger_id = triggers[-1] if triggers else None
    if scorer and aggregates is not None and candidates:
        features = request_features(
            spec,
            catalogue,
            aggregates,
            history,
            user_id=user_id,
            now=now,
            trigger_id=trigger_id,
            earlier_trigger_ids=triggers[:-1],
            candidates=candidates,
            context=context,
            external=external,
        )
        rows, unknown_share = features.items, scorer.unknown_share(features)
        lap("features")
        scores = scorer.score(features)
        lap("score")
    else:
        rows, unknown_share = catalogue.rows(candidates), 0.0
        scores = Scores(np.zeros(len(candidates), np.float32), None, None)
    return Candidates(trigger_id, candidates, rows, catalogue.available[rows], scores, unknown_share)

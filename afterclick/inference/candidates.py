"""A request's candidates, retrieved or given, and their scores. The server and the gate both call this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afterclick.errors import InputError
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.inference.ranker import Indices, Scorer, Scores
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.graph import retrieve
from afterclick.retrieval.live import retrieve_for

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

    def order(self, bids: Array | float = 1.0) -> Indices:
        """The available ones, best first."""
        order = np.argsort(-self.scores.expected * bids, kind="stable")
        return order.compress(self.available[order])


def triggers_at(given: Sequence[str], history: History, now: int, spec: FeatureSpec) -> list[str]:
    """Those given, else the user's last click if it is recent."""
    return list(given) or [*filter(None, [history.trigger_at(now, spec)])]


def score_candidates(
    model: Model,
    aggregates: Aggregates | None,
    history: History,
    *,
    user_id: str,
    now: int,
    triggers: Sequence[str],
    context: Mapping[str, str | None],
    offered: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    wanted: int = 0,
    external: LiveValues | None = None,
    lap: Callable[[str], None] = lambda stage: None,
) -> Candidates:
    """With none `offered`, it retrieves as many as the model's config says, or `wanted` if that is more.

    `aggregates` is None only for `passthrough`, when there are no counts for its spec.
    """
    spec, catalogue, scorer = model.spec, model.catalogue, model.scorer
    triggers = triggers_at(triggers, history, now, spec)
    trigger_id = triggers[-1] if triggers else None

    if offered is None:
        if aggregates is None:
            raise InputError("candidates: required, as passthrough has no aggregates to retrieve from.")
        live = spec, catalogue, aggregates, history
        if scorer and (retriever := scorer.retriever):
            count = max(retriever.config.candidates, wanted) + len(exclude) + len(triggers[1:])
            offered = retrieve_for(
                retriever, *live, now=now, trigger_ids=triggers, count=min(count, MAX_RETRIEVED)
            )
        else:
            offered = retrieve(*live, now=now, trigger_id=trigger_id, limit=MAX_RETRIEVED)
        exclude = [*exclude, *triggers]
        lap("recall")
    candidates = _distinct(offered, exclude)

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


def _distinct(offered: Sequence[str], exclude: Sequence[str]) -> list[str]:
    candidates = dict.fromkeys(offered)
    for item_id in exclude:
        candidates.pop(item_id, None)
    return list(candidates)

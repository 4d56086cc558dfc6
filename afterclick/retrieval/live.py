"""The candidates of one live request."""

from collections.abc import Callable, Sequence

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.spec import FeatureSpec
from afterclick.retrieval.retriever import BoundRetriever
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Queries

# From a mask of the catalogue's allowed rows and a count, to up to that many rows, likeliest first.
Retrieve = Callable[[Array, int], Array]


def live_retrieval(
    retriever: BoundRetriever,
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    history: History,
    *,
    now: int,
    trigger_ids: Sequence[str],
) -> Retrieve:
    sequences = request_features(
        spec,
        catalogue,
        aggregates,
        history,
        user_id="",
        now=now,
        trigger_id=trigger_ids[-1] if trigger_ids else None,
        earlier_trigger_ids=trigger_ids[:-1],
        candidates=[],
        context={},
    )
    activity, as_of = history.activity(catalogue, spec), frozen([aggregates.counts_as_of(now, spec)])
    queries = Queries(Seeds.of(sequences), sequences.time, frozen([0]), activity, aggregates, as_of)

    def retrieve(allowed: Array, count: int) -> Array:
        (rows,) = retriever.retrieve(queries, allowed, count)
        return np.asarray(rows[rows > 0])

    return retrieve


def retrieve_for(
    retriever: BoundRetriever,
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    history: History,
    *,
    now: int,
    trigger_ids: Sequence[str],
    count: int,
) -> list[str]:
    """Up to `count` available items, likeliest first, under no rules."""
    live = spec, catalogue, aggregates, history
    retrieve = live_retrieval(retriever, *live, now=now, trigger_ids=trigger_ids)
    return catalogue.ids(retrieve(catalogue.retrievable, count))

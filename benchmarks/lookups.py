"""Features and retrieval at their slowest: after a refresh, and with a trigger linked to every item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from afterclick.features.aggregates.merge import combined, count_table
from afterclick.features.aggregates.running_totals import running_totals
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, SOURCE, TARGET, TIME
from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.features.history.row import History
from afterclick.features.keys import ANY, key_of
from afterclick.features.live import request_features
from afterclick.inference.warm import prepare
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.graph import retrieve
from benchmarks.shops import Deployed
from benchmarks.timing import Row, median_milliseconds, seconds

_HUB = "i0"
_CASES = 50


def hard_lookups(shop: Deployed) -> Iterator[Row]:
    spec, catalogue, aggregates = shop.dataset.spec, shop.catalogue, _with_hub(shop)
    took = seconds(lambda: prepare(spec, catalogue, aggregates))
    yield Row("Prepare a new catalogue and counts for requests", "s", took)
    now = aggregates.until
    known = [(spec, catalogue, aggregates, History().adding(shop.busy_past(now), 0)) for _ in range(_CASES)]

    def features(candidates: int) -> float:
        visits = [vars(shop.visit(user, candidates)) | {"trigger_id": _HUB} for user in range(_CASES)]
        return median_milliseconds(
            lambda case: request_features(*known[case], **visits[case], now=now, context={}), _CASES
        )

    for size in (100, 2000):
        yield Row(f"Features of {size:,} for a trigger linked to every item", "ms", features(size))
    took = median_milliseconds(
        lambda case: retrieve(*known[case], now=now, trigger_id=_HUB, limit=MAX_RETRIEVED), _CASES
    )
    yield Row("Recall for that trigger, after its first time in a refresh", "ms", took)


def _with_hub(shop: Deployed) -> Aggregates:
    """The shop's counts, in which every item has also followed one trigger and been shown under it."""
    targets = np.append(shop.catalogue.attribute_keys("item_id")[RESERVED_ROWS:], ANY)
    counts = np.random.default_rng(0).geometric(0.5, len(targets))
    counts[-1] = counts[:-1].sum()
    place = {SOURCE: np.full(len(targets), key_of(_HUB)), TARGET: targets, TIME: np.zeros_like(targets)}
    tables = dict(shop.aggregates.tables)
    for name, _, _, columns, _ in AGGREGATE_VIEWS:
        if name in ("transition", "trigger_stats"):
            added = running_totals(pa.table(place | dict.fromkeys(columns, counts)))
            tables[name] = combined(tables[name], count_table(added), horizon=0)
    return Aggregates(tables, shop.aggregates.until)

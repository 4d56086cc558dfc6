"""Candidates for a request that brings none: from the graph, the trigger's category, and what is trending."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, proxy

import numpy as np

from afterclick.clock import DAY, HOUR
from afterclick.features.aggregates.count_table import CountTable, entry_as_of, pairs_of, total
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import CLICKS, LINKS
from afterclick.features.catalogue import Catalogue
from afterclick.features.facts import PRIOR_LINKS, RECENCY
from afterclick.features.history.row import History
from afterclick.features.keys import ANY, NO_KEY
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.spec import FeatureSpec

MAX_RETRIEVED = 2000

_SEED_CLICKS = 3  # besides the trigger
_TRENDS = ((HOUR, 1.0), (DAY, 0.3))

Result = TypeVar("Result")


def retrieve(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    history: History,
    *,
    now: int,
    trigger_id: str | None,
    limit: int,
) -> list[str]:
    """Up to `limit` available items, likeliest first, never the trigger itself."""
    clicks = sorted(
        (click.timestamp, click.item_id) for click in history.events("click") if click.known_at < now
    )
    rows = catalogue.rows([*(item_id for _, item_id in clicks[-spec.history :]), trigger_id or ""])
    return catalogue.ids(
        retrieve_rows(
            spec, catalogue, aggregates, aggregates.counts_as_of(now, spec), rows[-1], rows[:-1], limit
        )
    )


def retrieve_rows(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    as_of: int,
    trigger: int,
    history: Array,
    limit: int,
) -> Array:
    """Each source shares out a unit of probability among its items, and the sums decide."""
    item_keys, attributes = catalogue.attribute_keys("item_id"), catalogue.attribute_keys(spec.attribute)
    trends = _trends(aggregates, catalogue, as_of)
    wanted = limit + 1  # the trigger may be among them
    sources = [(trends.rows[:wanted], trends.heat[trends.rows[:wanted]])]

    seeds = [trigger, *history[history != trigger][::-1][:_SEED_CLICKS]]
    for age, seed in enumerate(seeds):
        keys, shares = _outgoing_shares(aggregates, "transition", item_keys[seed], as_of, wanted)
        sources.append((catalogue.rows_of_keys(keys), shares * RECENCY ** (2 * age)))

    if attributes[trigger] != NO_KEY:
        keys, shares = _outgoing_shares(aggregates, "popularity", attributes[trigger], as_of, wanted)
        sources.append((catalogue.rows_of_keys(keys), shares))
        related, shares = _outgoing_shares(aggregates, "complementary", attributes[trigger], as_of, 3)
        for attribute, share in [(attributes[trigger], 0.5), *zip(related, shares, strict=True)]:
            rows = _rows_by_attribute(catalogue, spec.attribute).get(attribute, trends.rows[:0])
            rows = rows[_top(trends.heat[rows], wanted)]
            # Half is spread evenly, or an item that nobody has clicked yet would never get its turn.
            heat = trends.heat[rows] / trends.heat[rows].sum()
            sources.append((rows, share * (heat + 1 / max(len(rows), 1)) / 2))

    rows, numbers = np.unique(np.concatenate([rows for rows, _ in sources]), return_inverse=True)
    scores = np.bincount(numbers, np.concatenate([shares for _, shares in sources]), len(rows))
    usable = catalogue.retrievable[rows] & (rows != trigger)
    return np.asarray(rows[usable][np.argsort(-scores[usable], kind="stable")[:limit]])


def intent_kinds(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    *,
    now: int,
    trigger_id: str | None,
    candidates: Sequence[str],
) -> list[str]:
    """DUIN's three kinds. Similar items share the trigger's attribute; complementary ones have an attribute
    that follows the trigger's more often than it follows others; the rest are there because they trend."""
    as_of = aggregates.counts_as_of(now, spec)
    *attributes, own = catalogue.attribute_keys(spec.attribute)[
        catalogue.rows([*candidates, trigger_id or ""])
    ].tolist()
    keys, shares = _outgoing_shares(aggregates, "complementary", own, as_of, None)
    others = keys != own
    usual = _attribute_shares(aggregates, as_of)
    scale = (1 - usual.get(own, 0.0)) / max(shares[others].sum(), 1e-9)
    complements = {
        key
        for key, share in zip(keys[others].tolist(), shares[others], strict=True)
        if share * scale > usual[key]
    }
    return [
        "similar" if key == own != NO_KEY else "complementary" if key in complements else "trending"
        for key in attributes
    ]


def prepare_retrieval(spec: FeatureSpec, catalogue: Catalogue, aggregates: Aggregates, as_of: int) -> None:
    """Work out what all requests at this refresh share, so that the first need not."""
    _trends(aggregates, catalogue, as_of)
    _attribute_shares(aggregates, as_of)
    _rows_by_attribute(catalogue, spec.attribute)


def _cached(function: Callable[..., Result], size: int = 4) -> Callable[..., Result]:
    """For as long as the first argument lives. A plain cache would keep replaced aggregates and catalogues.

    A aggregates is read as of two refreshes, with up to two catalogues.
    """
    caches: WeakKeyDictionary[Aggregates | Catalogue, Callable[..., Result]] = WeakKeyDictionary()

    def cached(owner: Aggregates | Catalogue, *arguments: Any) -> Result:
        if owner not in caches:
            caches[owner] = lru_cache(size)(partial(function, proxy(owner)))
        return caches[owner](*arguments)

    return cached


class _Trends(NamedTuple):
    heat: Array  # by catalogue row: its share of clicks, recent ones weighing most; never zero
    rows: Array  # the hottest available rows, hottest first


@_cached
def _trends(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> _Trends:
    table = aggregates.views.item_stats
    keys, ever = _totals(table, ANY, as_of, CLICKS)
    shares = 0.1 * ever / (ever[keys == ANY].sum() + PRIOR_LINKS)
    for window, weight in _TRENDS:
        recent = ever - _totals(table, ANY, as_of - window, CLICKS)[1]
        shares += weight * recent / (recent[keys == ANY].sum() + PRIOR_LINKS)
    heat = np.full(len(catalogue), 1e-12)
    heat[catalogue.rows_of_keys(keys[ever > 0])] += shares[ever > 0]
    available = np.flatnonzero(catalogue.retrievable)
    hottest = available[_top(heat[available], 2 * MAX_RETRIEVED)]
    return _Trends(heat, hottest[np.argsort(-heat[hottest], kind="stable")])


@_cached
def _rows_by_attribute(catalogue: Catalogue, column: str) -> dict[int, Array]:
    available = np.flatnonzero(catalogue.retrievable)
    keys = catalogue.attribute_keys(column)[available]
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(available[order], starts)[1:], strict=True))


@_cached
def _attribute_shares(aggregates: Aggregates, as_of: int) -> dict[int, float]:
    """Each attribute's share of all links that end in one."""
    table = aggregates.views.complementary
    keys, numbers = np.unique(table.targets, return_inverse=True)
    links = np.bincount(numbers, _pair_totals(table, 0, len(table.targets), as_of, LINKS), len(keys))
    return dict(zip(keys.tolist(), (links / max(links[keys != ANY].sum(), 1)).tolist(), strict=True))


def _top(values: Array, count: int) -> Array:
    return np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))


@partial(_cached, size=512)  # the sources with the most targets are also the most asked for
def _outgoing_shares(
    aggregates: Aggregates, view: str, source: int, as_of: int, count: int | None
) -> tuple[Array, Array]:
    """A source's most linked targets, and their shares of its links."""
    keys, links = _totals(aggregates.tables[view], source, as_of, LINKS)
    linked = (links > 0) & (keys != ANY)
    keys, links = keys[linked], links[linked]
    top = _top(links, count or len(links))
    return keys[top], links[top] / (links.sum() + PRIOR_LINKS)


def _totals(table: CountTable, source: int, as_of: int, column: int) -> tuple[Array, Array]:
    start, stop = pairs_of(table, int(source))
    return frozen(table.targets[start:stop]), _pair_totals(table, start, stop, as_of, column)


@compiled
def _pair_totals(table: CountTable, start: int, stop: int, as_of: int, column: int) -> Array:
    _, _, _, entry_starts, times, totals = table
    result = np.empty(stop - start, np.int64)
    for pair in range(start, stop):
        entry = entry_as_of(times, entry_starts[pair], entry_starts[pair + 1], as_of)
        result[pair - start] = total(totals, entry, column)
    return result

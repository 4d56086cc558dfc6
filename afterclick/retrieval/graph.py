"""Retrieval from the live counts alone, for `passthrough` and for bundles of format 1."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import LINKS
from afterclick.features.catalogue import Catalogue
from afterclick.features.facts import PRIOR_LINKS, RECENCY
from afterclick.features.history.row import History
from afterclick.features.keys import ANY, NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.retrieval.cache import while_alive
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.heat import heat, pair_totals, totals_from
from afterclick.retrieval.live import Retrieve

_SEED_CLICKS = 3  # besides the trigger
_HOTTEST = 2 * MAX_RETRIEVED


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
    retrieval = graph_retrieval(spec, catalogue, aggregates, history, now=now, trigger_id=trigger_id)
    return catalogue.ids(retrieval(catalogue.retrievable, limit))


def graph_retrieval(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    history: History,
    *,
    now: int,
    trigger_id: str | None,
) -> Retrieve:
    clicks = sorted(
        (click.timestamp, click.item_id) for click in history.events("click") if click.known_at < now
    )
    rows = catalogue.rows([*(item_id for _, item_id in clicks[-spec.history :]), trigger_id or ""])
    as_of = aggregates.counts_as_of(now, spec)
    return partial(_retrieve_rows, spec, catalogue, aggregates, as_of, rows[-1], rows[:-1])


def _retrieve_rows(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    as_of: int,
    trigger: int,
    history: Array,
    allowed: Array,
    limit: int,
) -> Array:
    """Each source shares out a unit of probability among its items, and the sums decide."""
    item_keys, attributes = catalogue.attribute_keys("item_id"), catalogue.attribute_keys(spec.attribute)
    trends = _trends(aggregates, catalogue, as_of)
    wanted = limit + 1  # the trigger may be among them
    hottest = trends.rows[allowed[trends.rows]][:wanted]
    if len(hottest) < wanted and len(trends.rows) == _HOTTEST:  # the rules leave too few of the hottest
        rows = np.flatnonzero(allowed)
        hottest = rows[_top(trends.heat[rows], wanted)]
    sources = [(hottest, trends.heat[hottest])]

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
            rows = rows[allowed[rows]]
            rows = rows[_top(trends.heat[rows], wanted)]
            # Half is spread evenly, or an item that nobody has clicked yet would never get its turn.
            hot = trends.heat[rows] / trends.heat[rows].sum()
            sources.append((rows, share * (hot + 1 / max(len(rows), 1)) / 2))

    rows, numbers = np.unique(np.concatenate([rows for rows, _ in sources]), return_inverse=True)
    scores = np.bincount(numbers, np.concatenate([shares for _, shares in sources]), len(rows))
    usable = allowed[rows] & (rows != trigger)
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


class _Trends(NamedTuple):
    heat: Array  # by catalogue row: its share of clicks, recent ones weighing most; never zero
    rows: Array  # the hottest available rows, hottest first


@while_alive
def _trends(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> _Trends:
    hot, available = heat(aggregates, catalogue, as_of), np.flatnonzero(catalogue.retrievable)
    hottest = available[_top(hot[available], _HOTTEST)]
    return _Trends(hot, hottest[np.argsort(-hot[hottest], kind="stable")])


@while_alive
def _rows_by_attribute(catalogue: Catalogue, column: str) -> dict[int, Array]:
    available = np.flatnonzero(catalogue.retrievable)
    keys = catalogue.attribute_keys(column)[available]
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(available[order], starts)[1:], strict=True))


@while_alive
def _attribute_shares(aggregates: Aggregates, as_of: int) -> dict[int, float]:
    """Each attribute's share of all links that end in one."""
    table = aggregates.views.complementary
    keys, numbers = np.unique(table.targets, return_inverse=True)
    links = np.bincount(numbers, pair_totals(table, 0, len(table.targets), as_of, LINKS), len(keys))
    return dict(zip(keys.tolist(), (links / max(links[keys != ANY].sum(), 1)).tolist(), strict=True))


def _top(values: Array, count: int) -> Array:
    return np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))


@partial(while_alive, size=512)  # the sources with the most targets are also the most asked for
def _outgoing_shares(
    aggregates: Aggregates, view: str, source: int, as_of: int, count: int | None
) -> tuple[Array, Array]:
    """A source's most linked targets, and their shares of its links."""
    keys, links = totals_from(aggregates.tables[view], source, as_of, LINKS)
    linked = (links > 0) & (keys != ANY)
    keys, links = keys[linked], links[linked]
    top = _top(links, count or len(links))
    return keys[top], links[top] / (links.sum() + PRIOR_LINKS)

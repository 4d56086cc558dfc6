"""Finding how often each candidate, and the whole shop, was shown and clicked."""

from typing import Any, NamedTuple

import numpy as np

from afterclick.clock import DAY, SECOND
from afterclick.features.aggregates.count_table import (
    Matches,
    entry_as_of,
    fill_entries,
    scratch_for_matches,
    total,
)
from afterclick.features.aggregates.views import ATTRIBUTED_CLICKS, CLICKS, CONVERSIONS, IMPRESSIONS
from afterclick.features.facts import LONG_WINDOWS, WINDOWS, Counts, CountsByWindow, Exposure, ItemFacts
from afterclick.features.history.activity import Request, Sizes
from afterclick.features.keys import ANY
from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.prefetch import prefetch

_AHEAD = 8  # how many candidates before their turn an item's earlier entries are asked for

_ITEM, _ATTRIBUTE, _BRAND, _UNDER_TRIGGER, _ATTRIBUTE_UNDER_TRIGGER = range(5)
_FIRST, _LATEST = range(2)


class ItemLookup(NamedTuple):
    matches: Matches  # scratch
    entries: Array  # for each of five views, each distinct key's first entry and its latest, or -1


@nested
def item_lookup(sizes: Sizes) -> ItemLookup:
    keys = max(sizes.items, sizes.attributes, sizes.brands)
    return ItemLookup(scratch_for_matches(1, keys), np.empty((5, 2, keys), np.int64))


@inlined
def find_items(request: Request, views: Any, lookup: ItemLookup) -> None:
    as_of, (matches, entries) = request.counts_as_of, lookup
    items, attributes = request.items, request.attributes
    fill_entries(views.item_stats, ANY, items, as_of, matches, entries[_ITEM])
    fill_entries(views.attribute_stats, ANY, attributes, as_of, matches, entries[_ATTRIBUTE])
    fill_entries(views.brand_stats, ANY, request.brands, as_of, matches, entries[_BRAND])
    fill_entries(views.trigger_stats, request.trigger, items, as_of, matches, entries[_UNDER_TRIGGER])
    source, found = request.trigger_attribute, entries[_ATTRIBUTE_UNDER_TRIGGER]
    fill_entries(views.trigger_attribute_stats, source, attributes, as_of, matches, found)


@inlined
def counts_by_window(request: Request, views: Any, lookup: ItemLookup, item: int) -> CountsByWindow:
    """Of the distinct item with this number. Number 0 is ANY, which is the whole shop."""
    times, totals, as_of = views.item_stats.times, views.item_stats.totals, request.counts_as_of
    first, latest = lookup.entries[_ITEM, _FIRST, item], lookup.entries[_ITEM, _LATEST, item]
    interval = _entry_before(times, first, latest, as_of - WINDOWS[0])
    half_hour = _entry_before(times, first, interval, as_of - WINDOWS[1])
    three_hours = _entry_before(times, first, half_hour, as_of - WINDOWS[2])
    day = _entry_before(times, first, three_hours, as_of - WINDOWS[3])
    week = _entry_before(times, first, day, as_of // DAY * DAY - LONG_WINDOWS[0])
    month = _entry_before(times, first, week, as_of // DAY * DAY - LONG_WINDOWS[1])
    return CountsByWindow(
        _between(totals, interval, latest),
        _between(totals, half_hour, latest),
        _between(totals, three_hours, latest),
        _between(totals, day, latest),
        _between(totals, -1, latest),
        _between(totals, week, latest),
        _between(totals, month, latest),
    )


@inlined
def clicks_ever(views: Any, lookup: ItemLookup, item: int) -> int:
    return total(views.item_stats.totals, lookup.entries[_ITEM, _LATEST, item], CLICKS)


@inlined
def item_facts(request: Request, views: Any, lookup: ItemLookup, candidate: int) -> ItemFacts:
    times, totals, entries = views.item_stats.times, views.item_stats.totals, lookup.entries
    items, as_of = request.items.numbers, request.counts_as_of
    coming = items[min(candidate + _AHEAD, len(items) - 1)]
    prefetch(times, entries[_ITEM, _FIRST, coming])
    prefetch(totals, entries[_ITEM, _FIRST, coming] + 1)
    prefetch(totals, entries[_ITEM, _LATEST, coming] - 2)

    item, attribute = items[candidate], request.attributes.numbers[candidate]
    first, latest = entries[_ITEM, _FIRST, item], entries[_ITEM, _LATEST, item]
    return ItemFacts(
        counts_by_window(request, views, lookup, item),
        total(totals, latest, CONVERSIONS),
        (as_of - times[first]) / SECOND if latest >= 0 else np.nan,
        (as_of - times[latest]) / SECOND if latest >= 0 else np.nan,
        _exposure(views.attribute_stats.totals, entries[_ATTRIBUTE, _LATEST, attribute]),
        _exposure(views.brand_stats.totals, entries[_BRAND, _LATEST, request.brands.numbers[candidate]]),
        _exposure(views.trigger_stats.totals, entries[_UNDER_TRIGGER, _LATEST, item]),
        _exposure(
            views.trigger_attribute_stats.totals, entries[_ATTRIBUTE_UNDER_TRIGGER, _LATEST, attribute]
        ),
    )


@inlined
def _entry_before(times: Array, first: int, last: int, instant: int) -> int:
    """Of the entries from first to last, the latest that is no later than an instant, or -1."""
    return entry_as_of(times, first, last + 1, instant) if last >= 0 else -1


@inlined
def _between(totals: Array, older: int, newer: int) -> Counts:
    return Counts(
        total(totals, newer, IMPRESSIONS) - total(totals, older, IMPRESSIONS),
        total(totals, newer, ATTRIBUTED_CLICKS) - total(totals, older, ATTRIBUTED_CLICKS),
        total(totals, newer, CLICKS) - total(totals, older, CLICKS),
    )


@inlined
def _exposure(totals: Array, entry: int) -> Exposure:
    return Exposure(total(totals, entry, IMPRESSIONS), total(totals, entry, ATTRIBUTED_CLICKS))

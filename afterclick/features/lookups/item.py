"""Features of a candidate across all users: how often it is shown and clicked, lately and ever."""

from typing import Any, NamedTuple

import numpy as np

from afterclick.clock import SECOND
from afterclick.features.aggregates.count_table import (
    CountTable,
    Matches,
    Views,
    entry_as_of,
    fill_entries,
    scratch_for_matches,
    total,
)
from afterclick.features.history.activity import Request, Sizes
from afterclick.features.keys import ANY
from afterclick.features.names import WINDOWS
from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.groups import Groups
from afterclick.features.native.prefetch import prefetch

IMPRESSIONS, ATTRIBUTED_CLICKS, CLICKS, CONVERSIONS = range(4)

# A rate starts from its prior, which weighs as much as this many clicks' worth of impressions.
PRIOR_CLICKS = 2.0

_WINDOWS = np.array([*WINDOWS.values()])
EVER = len(_WINDOWS)

_AHEAD = 8  # how many candidates before their turn an item's earlier entries are asked for


@inlined
def smoothed_rate(attributed_clicks: float, impressions: float, prior: float) -> float:
    return (attributed_clicks + PRIOR_CLICKS) / (impressions + PRIOR_CLICKS / prior)


@inlined
def relative_rate(attributed_clicks: float, impressions: float, prior: float) -> float:
    return smoothed_rate(attributed_clicks, impressions, prior) / prior


class ItemScratch(NamedTuple):
    matches: Matches
    of_items: Array  # entries
    of_groups: Array  # entries of attributes or brands
    shop: Array  # spans × columns
    by_span: Array  # the priors, and the rates of an item that was not shown
    by_group: Array  # the rates of attributes, of brands, and of attributes under the trigger's


@nested
def item_scratch(sizes: Sizes) -> ItemScratch:
    keys = max(sizes.items, sizes.attributes, sizes.brands)
    return ItemScratch(
        scratch_for_matches(1, keys),
        np.empty((2, keys), np.int64),
        np.empty((2, keys), np.int64),
        np.empty((EVER + 1, CLICKS + 1)),
        np.empty((2, EVER + 1)),
        np.empty((3, keys)),
    )


@inlined
def fill_item_features(
    request: Request, views: Views, scratch: ItemScratch, per_request: Any, per_candidate: Array
) -> float:
    """Rates are relative to the whole shop's, and counts are shares of it, so they hold as the log grows.

    Returns the shop's click-through rate.
    """
    as_of, items = request.counts_as_of, request.items.numbers
    times, totals = views.item_stats.times, views.item_stats.totals
    fill_entries(views.item_stats, ANY, request.items, as_of, scratch.matches, scratch.of_items)
    firsts, latests = scratch.of_items[0], scratch.of_items[1]

    shop, older = scratch.shop, latests[0]
    for span in range(EVER + 1):
        older = _entry_before(span, times, firsts[0], older, as_of)
        for column in range(CLICKS + 1):
            shop[span, column] = _between(totals, older, latests[0], column)
    prior = (shop[EVER, ATTRIBUTED_CLICKS] + 1) / (shop[EVER, IMPRESSIONS] + 10)
    priors, idle_rates = scratch.by_span[0], scratch.by_span[1]
    for span in range(EVER + 1):
        priors[span] = smoothed_rate(shop[span, ATTRIBUTED_CLICKS], shop[span, IMPRESSIONS], prior)
        idle_rates[span] = relative_rate(0, 0, priors[span])
    per_request.crowd_impressions = shop[1, IMPRESSIONS]
    per_request.crowd_click_rate = priors[2] / prior

    attributes, brands, prices = request.attributes, request.brands, request.prices
    attribute_rates, brand_rates, pair_rates = scratch.by_group[0], scratch.by_group[1], scratch.by_group[2]
    _fill_rates(views.attribute_stats, ANY, attributes, as_of, prior, scratch, attribute_rates)
    _fill_rates(views.brand_stats, ANY, brands, as_of, prior, scratch, brand_rates)
    source = request.trigger_attribute
    _fill_rates(views.trigger_attribute_stats, source, attributes, as_of, prior, scratch, pair_rates)

    for i in range(len(per_candidate)):
        coming = items[min(i + _AHEAD, len(items) - 1)]
        prefetch(times, firsts[coming])
        prefetch(totals, firsts[coming] + 1)
        prefetch(totals, latests[coming] - 2)

        out, first, latest = per_candidate[i], firsts[items[i]], latests[items[i]]
        older = latest
        for span in range(EVER + 1):
            older = _entry_before(span, times, first, older, as_of)
            if older == latest:  # as for most items in most windows
                out.impression_share[span] = out.click_share[span] = 0
                out.click_rate[span] = idle_rates[span]
                continue
            impressions = _between(totals, older, latest, IMPRESSIONS)
            attributed_clicks = _between(totals, older, latest, ATTRIBUTED_CLICKS)
            out.impression_share[span] = impressions / (shop[span, IMPRESSIONS] + 1)
            out.click_share[span] = _between(totals, older, latest, CLICKS) / (shop[span, CLICKS] + 1)
            out.click_rate[span] = relative_rate(attributed_clicks, impressions, priors[span])
        out.impressions = total(totals, latest, IMPRESSIONS)
        out.item_age = (as_of - times[first]) / SECOND if latest >= 0 else np.nan
        out.item_idle = (as_of - times[latest]) / SECOND if latest >= 0 else np.nan
        out.conversion_rate = total(totals, latest, CONVERSIONS) / (total(totals, latest, CLICKS) + 10)
        out.price, out.price_to_trigger = prices[i], prices[i] / request.trigger_price
        out.attribute_click_rate = attribute_rates[attributes.numbers[i]]
        out.brand_click_rate = brand_rates[brands.numbers[i]]
        out.attribute_pair_click_rate = pair_rates[attributes.numbers[i]]
    return float(prior)


@inlined
def _entry_before(span: int, times: Array, first: int, last: int, as_of: int) -> int:
    """Of the entries from first to last, the latest from before a span began, or -1."""
    return entry_as_of(times, first, last + 1, as_of - _WINDOWS[span]) if span < EVER and last >= 0 else -1


@inlined
def _between(totals: Array, older: int, newer: int, column: int) -> int:
    return total(totals, newer, column) - total(totals, older, column)


@inlined
def _fill_rates(
    table: CountTable,
    source: int,
    groups: Groups,
    as_of: int,
    prior: float,
    scratch: ItemScratch,
    rates: Array,
) -> None:
    """The click-through rate of each distinct key, relative to the prior."""
    fill_entries(table, source, groups, as_of, scratch.matches, scratch.of_groups)
    for i in range(len(groups.distinct)):
        totals, entry = table.totals, scratch.of_groups[1, i]
        rates[i] = relative_rate(
            total(totals, entry, ATTRIBUTED_CLICKS), total(totals, entry, IMPRESSIONS), prior
        )

"""Features of a candidate across all users: how often it is shown and clicked, lately and ever."""

import numpy as np

from afterclick.clock import SECOND
from afterclick.features.activity import Requests
from afterclick.features.compiled import Array, compiled, inlined
from afterclick.features.counts import CountTable, entry_as_of, entry_of, pairs_of, total
from afterclick.features.keys import ANY, find, number_distinct
from afterclick.features.names import WINDOWS

IMPRESSIONS, ANSWERS, CLICKS, CONVERSIONS = range(4)

# A rate starts from its prior, which weighs as much as this many clicks' worth of impressions.
PRIOR_CLICKS = 2.0

_WINDOWS = tuple(WINDOWS.values())
EVER = len(_WINDOWS)


@inlined
def smoothed_rate(answers: float, impressions: float, prior: float) -> float:
    return (answers + PRIOR_CLICKS) / (impressions + PRIOR_CLICKS / prior)


@inlined
def _read_spans(times: Array, totals: Array, start: int, stop: int, as_of: int, spans: Array) -> int:
    """Fill spans × columns with one key's counts in each window and ever, and return its latest entry."""
    latest = older = entry_as_of(times, start, stop, as_of)
    for span in range(EVER + 1):
        older = entry_as_of(times, start, older + 1, as_of - _WINDOWS[span]) if span < EVER else -1
        for column in range(CONVERSIONS + 1):
            spans[span, column] = total(totals, latest, column) - total(totals, older, column)
    return latest


@compiled
def _group_rates(table: CountTable, source: int, keys: Array, as_of: int, prior: float) -> Array:
    """The click-through rate of each key's group, relative to the prior."""
    _, distinct, numbers = number_distinct(keys)
    pairs, totals = pairs_of(table, source), table.totals
    rates = np.empty(len(distinct))
    for i, key in enumerate(distinct):
        entry = entry_of(table, pairs, key, as_of)
        rates[i] = (
            smoothed_rate(total(totals, entry, ANSWERS), total(totals, entry, IMPRESSIONS), prior) / prior
        )
    return rates[numbers]


@compiled
def fill_item_features(
    requests: Requests,
    item_stats: CountTable,
    attribute_stats: CountTable,
    brand_stats: CountTable,
    trigger_attribute_stats: CountTable,
    per_request: Array,
    per_candidate: Array,
) -> Array:
    """Rates are relative to the whole shop's, and counts are shares of it, so they hold as the log grows.

    Returns the shop's click-through rate at each request.
    """
    _, _, targets, entry_starts, times, totals = item_stats
    keys, _, attributes, brands, prices = requests.candidates
    first_pair, last_pair = pairs_of(item_stats, ANY)
    shop, own = np.zeros((EVER + 1, CONVERSIONS + 1)), np.zeros((EVER + 1, CONVERSIONS + 1))
    priors, shop_rates = np.empty(EVER + 1), np.empty(len(per_request))
    shop_pair = find(targets, first_pair, last_pair, ANY)

    for request in range(len(per_request)):
        as_of, first, last = (
            requests.counts_as_of[request],
            requests.starts[request],
            requests.starts[request + 1],
        )
        if shop_pair >= 0:
            _read_spans(times, totals, entry_starts[shop_pair], entry_starts[shop_pair + 1], as_of, shop)
        prior = shop_rates[request] = (shop[EVER, ANSWERS] + 1) / (shop[EVER, IMPRESSIONS] + 10)
        for span in range(EVER + 1):
            priors[span] = smoothed_rate(shop[span, ANSWERS], shop[span, IMPRESSIONS], prior)
        per_request[request].crowd_impressions = shop[1, IMPRESSIONS]
        per_request[request].crowd_click_rate = priors[2] / prior

        attribute_rates = _group_rates(attribute_stats, ANY, attributes[first:last], as_of, prior)
        brand_rates = _group_rates(brand_stats, ANY, brands[first:last], as_of, prior)
        source = requests.triggers.attribute[request]
        pair_rates = _group_rates(trigger_attribute_stats, source, attributes[first:last], as_of, prior)
        trigger_price = requests.triggers.price[request]

        for candidate in range(first, last):
            out = per_candidate[candidate]
            pair = find(targets, first_pair, last_pair, keys[candidate])
            start, stop = (entry_starts[pair], entry_starts[pair + 1]) if pair >= 0 else (0, 0)
            latest = _read_spans(times, totals, start, stop, as_of, own)
            for span in range(EVER + 1):
                out.impression_share[span] = own[span, IMPRESSIONS] / (shop[span, IMPRESSIONS] + 1)
                out.click_share[span] = own[span, CLICKS] / (shop[span, CLICKS] + 1)
                out.click_rate[span] = (
                    smoothed_rate(own[span, ANSWERS], own[span, IMPRESSIONS], priors[span]) / priors[span]
                )
            out.impressions = own[EVER, IMPRESSIONS]
            out.item_age = (as_of - times[start]) / SECOND if latest >= 0 else np.nan
            out.item_idle = (as_of - times[latest]) / SECOND if latest >= 0 else np.nan
            out.conversion_rate = own[EVER, CONVERSIONS] / (own[EVER, CLICKS] + 10)
            out.price, out.price_to_trigger = prices[candidate], prices[candidate] / trigger_price
            out.attribute_click_rate = attribute_rates[candidate - first]
            out.brand_click_rate = brand_rates[candidate - first]
            out.attribute_pair_click_rate = pair_rates[candidate - first]
    return shop_rates

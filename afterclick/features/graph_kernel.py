"""Features from the relation graph: DUIN's relation codes, and how likely a candidate is to follow."""

import math
from typing import NamedTuple

import numpy as np

from afterclick.features.activity import Requests
from afterclick.features.catalogue import Items
from afterclick.features.compiled import Array, compiled, inlined
from afterclick.features.counts import CountTable, entry_as_of, entry_of, pairs_of, total
from afterclick.features.item_kernel import ANSWERS, EVER, IMPRESSIONS, smoothed_rate
from afterclick.features.keys import ANY, NO_KEY, Groups, find, number_distinct, slot_of
from afterclick.features.user_kernel import RECENCY
from afterclick.models.inputs import RELATION_BUCKETS

LINKS, ADJACENT, REVERSED = range(3)

PRIOR_LINKS = 10.0  # added to a source's links, so that its first few do not look certain

_SCAN_ADVANTAGE = 12  # reading this many of a source's targets in order costs about one search among them

# A count's bucket is 0 for none, else 1 + floor(log2 count), up to the last.
_BUCKETS = np.array([count.bit_length() for count in range(2 ** (RELATION_BUCKETS - 2) + 1)], np.int8)

# What is summed over a user's clicks for each item.
_NEWEST, _FORWARD, _BACKWARD, _LIFT, _POPULAR = range(5)


class Graph(NamedTuple):
    transition: CountTable
    complementary: CountTable
    popularity: CountTable
    trigger_stats: CountTable


class _Targets(NamedTuple):
    """A request's distinct items, and their distinct attributes."""

    items: Groups
    attributes: Groups
    attribute_of: Array  # by item
    click_share: Array  # by item


@compiled
def fill_graph_features(
    requests: Requests,
    past: Items,
    clicks: Array,
    shop_rates: Array,
    graph: Graph,
    trigger_relations: Array,
    relations: Array,
    per_request: Array,
    per_candidate: Array,
) -> None:
    """Runs after the item kernel, whose shares and rates are its priors."""
    links_of, stats_of = graph.transition.totals, graph.trigger_stats.totals
    for request in range(len(per_request)):
        first, last = requests.starts[request], requests.starts[request + 1]
        as_of, trigger = requests.counts_as_of[request], requests.triggers.key[request]
        targets = _targets_of(requests, request, per_candidate)
        numbers = targets.items[2]

        length = used = clicks.shape[1]
        while used and clicks[request, length - used] < 0:
            used -= 1
        codes, sums = _from_clicks(graph, past, clicks[request, length - used :], targets, as_of)
        for position in range(used):
            trigger_relations[request, length - used + position] = codes[position, numbers[-1]]

        attribute = requests.triggers.attribute[request]
        attribute_links, attribute_outgoing = _complements(graph.complementary, attribute, targets, as_of)
        popular = _entries(graph.popularity, attribute, targets.items, as_of)
        linked = _entries(graph.transition, trigger, targets.items, as_of)
        shown = _entries(graph.trigger_stats, trigger, targets.items, as_of)
        outgoing, adjacent, incoming = _outgoing(graph.transition, trigger, as_of)
        per_request[request].trigger_links = outgoing - PRIOR_LINKS

        for candidate in range(first, last):
            out, item = per_candidate[candidate], numbers[candidate - first]
            for position in range(used):
                relations[candidate, length - used + position] = codes[position, item]
            links = total(links_of, linked[item], LINKS)
            out.links, out.transition = links, links / outgoing
            out.transition_lift = (links / targets.click_share[item] + PRIOR_LINKS) / outgoing
            out.adjacent = total(links_of, linked[item], ADJACENT) / adjacent
            out.reversed = total(links_of, linked[item], REVERSED) / incoming
            out.complementary = attribute_links[targets.attribute_of[item]] / attribute_outgoing
            out.popularity = total(graph.popularity.totals, popular[item], LINKS) / attribute_outgoing

            prior = out.click_rate[EVER] * shop_rates[request]
            out.pair_impressions = impressions = total(stats_of, shown[item], IMPRESSIONS)
            out.pair_click_rate = (
                smoothed_rate(total(stats_of, shown[item], ANSWERS), impressions, prior) / prior
            )

            out.last_transition, out.history_popularity = sums[item, _NEWEST], sums[item, _POPULAR]
            out.history_transition, out.history_reversed = sums[item, _FORWARD], sums[item, _BACKWARD]
            out.history_lift = sums[item, _LIFT] if used else np.nan


@compiled
def _targets_of(requests: Requests, request: int, per_candidate: Array) -> _Targets:
    """DUIN relates each click to the trigger as to a candidate, so the trigger goes last among them."""
    first, last = requests.starts[request], requests.starts[request + 1]
    keys, attribute_keys = np.empty(last - first + 1, np.int64), np.empty(last - first + 1, np.int64)
    for i in range(last - first):
        keys[i], attribute_keys[i] = (
            requests.candidates.key[first + i],
            requests.candidates.attribute[first + i],
        )
    keys[-1], attribute_keys[-1] = requests.triggers.key[request], requests.triggers.attribute[request]
    items, attributes = number_distinct(keys), number_distinct(attribute_keys)
    attribute_of, click_share = np.zeros(len(items[1]), np.int64), np.ones(len(items[1]))
    for i, item in enumerate(items[2]):
        attribute_of[item] = attributes[2][i]
        if first + i < last:
            click_share[item] = per_candidate[first + i].click_share[EVER] + 1e-9
    return _Targets(items, attributes, attribute_of, click_share)


@compiled
def _from_clicks(
    graph: Graph, past: Items, clicks: Array, targets: _Targets, as_of: int
) -> tuple[Array, Array]:
    """The relation code from each click to each item, and each item's means over the clicks."""
    transition, complementary, popularity, _ = graph
    items, _, attribute_of, click_share = targets
    codes, sums = (
        np.zeros((len(clicks), len(attribute_of)), np.int16),
        np.zeros((len(attribute_of), _POPULAR + 1)),
    )
    weight = (1 - RECENCY) / (1 - RECENCY ** len(clicks))
    no_link_lift = 0.0
    for position in range(len(clicks) - 1, -1, -1):
        key, attribute = past.key[clicks[position]], past.attribute[clicks[position]]
        if attribute != NO_KEY:
            attribute_links, attribute_outgoing = _complements(complementary, attribute, targets, as_of)
            for item in range(len(attribute_of)):
                codes[position, item] = _bucket(attribute_links[attribute_of[item]]) * RELATION_BUCKETS
            for item, entry in _related(popularity, attribute, items, as_of):
                links = popularity.totals[entry, LINKS]
                codes[position, item] += _bucket(links)
                sums[item, _POPULAR] += links * (weight / attribute_outgoing)

        outgoing, _, incoming = _outgoing(transition, key, as_of)
        no_link_lift += math.log(PRIOR_LINKS / outgoing)
        for item, entry in _related(transition, key, items, as_of):
            links = transition.totals[entry, LINKS]
            codes[position, item] += _bucket(links) * RELATION_BUCKETS**2
            sums[item, _NEWEST] += links / outgoing * (position == len(clicks) - 1)
            sums[item, _FORWARD] += links * (weight / outgoing)
            sums[item, _BACKWARD] += transition.totals[entry, REVERSED] * (weight / incoming)
            sums[item, _LIFT] += math.log1p(links / (PRIOR_LINKS * click_share[item]))
        weight *= RECENCY
    for item in range(len(attribute_of)):
        sums[item, _LIFT] = (sums[item, _LIFT] + no_link_lift) / len(clicks)
    return codes, sums


@inlined
def _bucket(count: int) -> int:
    return int(_BUCKETS[min(count, len(_BUCKETS) - 1)])


@inlined
def _outgoing(transition: CountTable, source: int, as_of: int) -> tuple[float, float, float]:
    entry, totals = entry_of(transition, pairs_of(transition, source), ANY, as_of), transition.totals
    links, adjacent = total(totals, entry, LINKS), total(totals, entry, ADJACENT)
    return links + PRIOR_LINKS, adjacent + PRIOR_LINKS, total(totals, entry, REVERSED) + PRIOR_LINKS


@compiled
def _complements(table: CountTable, source: int, targets: _Targets, as_of: int) -> tuple[Array, float]:
    """The links from one attribute to each of the request's, and all its links with their prior."""
    links = np.zeros(len(targets.attributes[1]), np.int64)
    for number, entry in _related(table, source, targets.attributes, as_of):
        links[number] = table.totals[entry, LINKS]
    return links, total(
        table.totals, entry_of(table, pairs_of(table, source), ANY, as_of), LINKS
    ) + PRIOR_LINKS


@compiled
def _entries(table: CountTable, source: int, groups: Groups, as_of: int) -> Array:
    """Each distinct key's entry with the source, or -1."""
    entries = np.full(len(groups[1]), -1, np.int64)
    for number, entry in _related(table, source, groups, as_of):
        entries[number] = entry
    return entries


@compiled
def _related(table: CountTable, source: int, groups: Groups, as_of: int) -> Array:
    """Rows of (number, entry) for those of the distinct keys that have counts with the source."""
    slots, distinct, _ = groups
    _, _, targets, entry_starts, times, _ = table
    start, stop = pairs_of(table, source)
    found, count = np.empty((min(stop - start, len(distinct)), 2), np.int64), 0
    scan = stop - start <= _SCAN_ADVANTAGE * len(distinct)
    for i in range(stop - start if scan else len(distinct)):
        if scan:
            pair, number = start + i, slots[slot_of(slots, distinct, targets[start + i])]
        else:
            pair, number = find(targets, start, stop, distinct[i]), i
        if pair >= 0 and number >= 0:
            entry = entry_as_of(times, entry_starts[pair], entry_starts[pair + 1], as_of)
            if entry >= 0:
                found[count, 0], found[count, 1] = number, entry
                count += 1
    return found[:count]

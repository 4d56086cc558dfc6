"""Features from the relation graph: DUIN's relation codes, and how likely a candidate is to follow."""

import math

import numpy as np

from afterclick.features.activity import Requests
from afterclick.features.catalogue import Items
from afterclick.features.compiled import Array, compiled, inlined
from afterclick.features.counts import CountTable, entry_as_of, entry_of, pairs_of, total
from afterclick.features.item_kernel import ANSWERS, EVER, IMPRESSIONS, smoothed_rate
from afterclick.features.keys import ANY, NO_KEY, find, number_distinct, slot_of
from afterclick.features.user_kernel import RECENCY
from afterclick.models.inputs import RELATION_BUCKETS

LINKS, ADJACENT, REVERSED = range(3)

PRIOR_LINKS = 10.0  # added to a source's links, so that its first few do not look certain

_SCAN_ADVANTAGE = 12  # reading this many of a source's targets in order costs about one search among them

Groups = tuple[Array, Array, Array]


@inlined
def bucket(count: int) -> int:
    """0 for none, else 1 + floor(log2 count), up to the last bucket."""
    result = 0
    while count and result < RELATION_BUCKETS - 1:
        count, result = count >> 1, result + 1
    return result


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


@compiled
def _attribute_relations(
    complementary: CountTable, popularity: CountTable, source: int, items: Groups, attribute_of: Array,
    attributes: Groups, as_of: int,
) -> tuple[Array, Array]:  # fmt: skip
    """From one attribute to each distinct item: its part of the relation code, and both shares."""
    links = np.zeros(len(attributes[1]), np.int64)
    for number, entry in _related(complementary, source, attributes, as_of):
        links[number] = complementary.totals[entry, LINKS]
    everything = entry_of(complementary, pairs_of(complementary, source), ANY, as_of)
    outgoing = total(complementary.totals, everything, LINKS) + PRIOR_LINKS
    codes, shares = np.empty(len(attribute_of), np.int16), np.zeros((2, len(attribute_of)))
    for item, attribute in enumerate(attribute_of):
        codes[item], shares[0, item] = (
            bucket(links[attribute]) * RELATION_BUCKETS,
            links[attribute] / outgoing,
        )
    for item, entry in _related(popularity, source, items, as_of):
        codes[item] += bucket(popularity.totals[entry, LINKS])
        shares[1, item] = popularity.totals[entry, LINKS] / outgoing
    return codes, shares


@inlined
def _outgoing(transition: CountTable, source: int, as_of: int) -> tuple[float, float, float]:
    entry, totals = (
        entry_of(transition, pairs_of(transition, source), ANY, as_of),
        transition.totals,
    )
    links, adjacent = total(totals, entry, LINKS), total(totals, entry, ADJACENT)
    return links + PRIOR_LINKS, adjacent + PRIOR_LINKS, total(totals, entry, REVERSED) + PRIOR_LINKS


@compiled
def fill_graph_features(
    requests: Requests,
    past: Items,
    clicks: Array,
    shop_rates: Array,
    transition: CountTable,
    complementary: CountTable,
    popularity: CountTable,
    trigger_stats: CountTable,
    trigger_relations: Array,
    relations: Array,
    per_request: Array,
    per_candidate: Array,
) -> None:
    """Runs after the item kernel, whose shares and rates are its priors."""
    length, links_of = clicks.shape[1], transition.totals
    for request in range(len(per_request)):
        first, last, as_of = (
            requests.starts[request],
            requests.starts[request + 1],
            requests.counts_as_of[request],
        )
        trigger, trigger_attribute = requests.triggers.key[request], requests.triggers.attribute[request]

        # DUIN relates each click to the trigger as to a candidate, so the trigger goes last among them.
        keys, attribute_keys = np.empty(last - first + 1, np.int64), np.empty(last - first + 1, np.int64)
        for i in range(last - first):
            keys[i], attribute_keys[i] = (
                requests.candidates.key[first + i],
                requests.candidates.attribute[first + i],
            )
        keys[-1], attribute_keys[-1] = trigger, trigger_attribute
        items, attributes = number_distinct(keys), number_distinct(attribute_keys)
        numbers, count = items[2], len(items[1])
        attribute_of, base_share = np.zeros(count, np.int64), np.ones(count)
        for i in range(len(keys)):
            attribute_of[numbers[i]] = attributes[2][i]
        for i in range(last - first):
            base_share[numbers[i]] = per_candidate[first + i].click_share[EVER] + 1e-9

        codes = np.zeros((length, count), np.int16)
        newest, forward, backward, lift, popular = (
            np.zeros(count),
            np.zeros(count),
            np.zeros(count),
            np.zeros(count),
            np.zeros(count),
        )
        weight, weights, previous_attribute, baseline = 1.0, 1e-9, NO_KEY, 0.0
        attribute_codes, shares = np.zeros(count, np.int16), np.zeros((2, count))
        for position in range(length - 1, -1, -1):
            click = clicks[request, position]
            if click < 0:
                break
            if past.attribute[click] != previous_attribute:
                previous_attribute = past.attribute[click]
                attribute_codes, shares = _attribute_relations(
                    complementary, popularity, previous_attribute, items, attribute_of, attributes, as_of
                )
            for item in range(count):
                codes[position, item] = attribute_codes[item]
                popular[item] += weight * shares[1, item]
            outgoing, _, incoming = _outgoing(transition, past.key[click], as_of)
            baseline += math.log(PRIOR_LINKS / outgoing)
            for item, entry in _related(transition, past.key[click], items, as_of):
                links = links_of[entry, LINKS]
                codes[position, item] += bucket(links) * RELATION_BUCKETS**2
                newest[item] += links / outgoing * (position == length - 1)
                forward[item] += weight * links / outgoing
                backward[item] += weight * links_of[entry, REVERSED] / incoming
                lift[item] += math.log1p(links / (PRIOR_LINKS * base_share[item]))
            weight, weights = weight * RECENCY, weights + weight

        from_trigger = np.zeros((count, 5))
        for item, entry in _related(transition, trigger, items, as_of):
            for column in range(REVERSED + 1):
                from_trigger[item, column] = links_of[entry, column]
        for item, entry in _related(trigger_stats, trigger, items, as_of):
            from_trigger[item, 3] = trigger_stats.totals[entry, IMPRESSIONS]
            from_trigger[item, 4] = trigger_stats.totals[entry, ANSWERS]
        _, shares = _attribute_relations(
            complementary, popularity, trigger_attribute, items, attribute_of, attributes, as_of
        )
        outgoing, adjacent, incoming = _outgoing(transition, trigger, as_of)
        per_request[request].trigger_links = outgoing - PRIOR_LINKS

        used = 0
        for position in range(length):
            trigger_relations[request, position] = codes[position, numbers[-1]]
            used += clicks[request, position] >= 0
        for i in range(last - first):
            out, item = per_candidate[first + i], numbers[i]
            for position in range(length - used, length):
                relations[first + i, position] = codes[position, item]
            out.links, out.transition = from_trigger[item, LINKS], from_trigger[item, LINKS] / outgoing
            out.transition_lift = (from_trigger[item, LINKS] / base_share[item] + PRIOR_LINKS) / outgoing
            out.adjacent, out.reversed = (
                from_trigger[item, ADJACENT] / adjacent,
                from_trigger[item, REVERSED] / incoming,
            )
            out.complementary, out.popularity = shares[0, item], shares[1, item]
            prior = out.click_rate[EVER] * shop_rates[request]
            out.pair_impressions = from_trigger[item, 3]
            out.pair_click_rate = smoothed_rate(from_trigger[item, 4], from_trigger[item, 3], prior) / prior
            out.last_transition, out.history_popularity = newest[item], popular[item] / weights
            out.history_transition, out.history_reversed = forward[item] / weights, backward[item] / weights
            out.history_lift = (lift[item] + baseline) / used if used else np.nan

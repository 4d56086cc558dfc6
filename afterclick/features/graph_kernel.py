"""Features from the relation graph: DUIN's relation codes, and how likely a candidate is to follow."""

import math
from typing import Any, NamedTuple

import numpy as np

from afterclick.features.activity import Request
from afterclick.features.compiled import Array, inlined, nested
from afterclick.features.counts import CountTable, Views, entries_of, matches, total
from afterclick.features.groups import Groups, grouped
from afterclick.features.item_kernel import ANSWERS, EVER, IMPRESSIONS, relative_rate
from afterclick.features.user_kernel import RECENCY
from afterclick.models.inputs import RELATION_BUCKETS

LINKS, ADJACENT, REVERSED = range(3)

PRIOR_LINKS = 10.0  # added to a source's links, so that its first few do not look certain

# A count's bucket is 0 for none, else 1 + floor(log2 count), up to the last.
_BUCKETS = np.array([count.bit_length() for count in range(2 ** (RELATION_BUCKETS - 2) + 1)], np.int8)

# What is summed over a user's clicks for each item, and its share of all users' clicks.
_NEWEST, _FORWARD, _BACKWARD, _LIFT, _POPULAR, _CLICK_SHARE = range(6)


class _Relation(NamedTuple):
    """One kind of link, from each click and lastly the trigger, to a request's items or attributes."""

    sources: Array  # by position, a number among the distinct ones
    starts: Array  # of each source's matches
    targets: Array  # by match, a number among the request's
    entries: Array  # by match
    from_trigger: Array  # by target, the entry of its pair with the trigger, or -1
    totals: Array


_Graph = tuple[_Relation, _Relation, _Relation]  # transition, complementary and popularity


@nested
def fill_graph_features(
    request: Request,
    history: tuple[Array, Array],
    shop_rate: float,
    views: Views,
    trigger_relations: Array,
    relations: Array,
    per_request: Any,
    per_candidate: Array,
) -> None:
    """Runs after the item kernel, whose shares and rates are its priors."""
    as_of, items, attributes = request.counts_as_of, request.items, request.attributes
    clicks, click_attributes = history
    from_items = grouped(clicks, request.trigger)
    from_attributes = grouped(click_attributes, request.trigger_attribute)
    transition = _relation(views.transition, from_items, items, as_of)
    complementary = _relation(views.complementary, from_attributes, attributes, as_of)
    popularity = _relation(views.popularity, from_attributes, items, as_of)

    item_codes = np.zeros((len(items.distinct), len(trigger_relations)), np.int16)
    attribute_codes = np.zeros((len(attributes.distinct), len(trigger_relations)), np.int16)
    _add_codes(item_codes, transition, RELATION_BUCKETS**2)
    _add_codes(attribute_codes, complementary, RELATION_BUCKETS)
    _add_codes(item_codes, popularity, 1)
    _join_codes(request, item_codes, attribute_codes, trigger_relations, relations)

    graph = transition, complementary, popularity
    sums = np.zeros((len(items.distinct), _CLICK_SHARE + 1))
    _, shown = entries_of(views.trigger_stats, request.trigger, items, as_of)
    _describe_links(request, graph, sums, per_request, per_candidate)
    _describe_pairs(items.numbers, views.trigger_stats.totals, shown, shop_rate, per_candidate)


@inlined
def _join_codes(
    request: Request, item_codes: Array, attribute_codes: Array, trigger_relations: Array, relations: Array
) -> None:
    items, attributes = request.items.numbers, request.attributes.numbers
    for i in range(len(items)):
        codes = relations[i] if i < len(relations) else trigger_relations
        of_item, of_attribute = item_codes[items[i]], attribute_codes[attributes[i]]
        for position in range(len(codes)):
            codes[position] = of_item[position] + of_attribute[position]


@inlined
def _describe_links(
    request: Request, graph: _Graph, sums: Array, per_request: Any, per_candidate: Array
) -> None:
    transition, complementary, popularity = graph
    items, attributes = request.items.numbers, request.attributes.numbers
    trigger = clicks = len(transition.sources) - 1
    sums[:, _CLICK_SHARE] = 1
    for i in range(len(per_candidate)):
        sums[items[i], _CLICK_SHARE] = per_candidate[i].click_share[EVER] + 1e-9
    no_link_lift = _add_up_clicks(sums, graph)

    linked, popular = transition.from_trigger, popularity.from_trigger
    complements = complementary.from_trigger
    outgoing, adjacent = _outgoing(transition, trigger, LINKS), _outgoing(transition, trigger, ADJACENT)
    incoming = _outgoing(transition, trigger, REVERSED)
    attribute_outgoing = _outgoing(complementary, trigger, LINKS)
    per_request.trigger_links = outgoing - PRIOR_LINKS

    links_of = transition.totals
    for i in range(len(per_candidate)):
        out, item, attribute = per_candidate[i], items[i], attributes[i]
        links = total(links_of, linked[item], LINKS)
        out.links, out.transition = links, links / outgoing
        out.transition_lift = (links / sums[item, _CLICK_SHARE] + PRIOR_LINKS) / outgoing
        out.adjacent = total(links_of, linked[item], ADJACENT) / adjacent
        out.reversed = total(links_of, linked[item], REVERSED) / incoming
        out.complementary = total(complementary.totals, complements[attribute], LINKS) / attribute_outgoing
        out.popularity = total(popularity.totals, popular[item], LINKS) / attribute_outgoing
        out.last_transition, out.history_popularity = sums[item, _NEWEST], sums[item, _POPULAR]
        out.history_transition, out.history_reversed = sums[item, _FORWARD], sums[item, _BACKWARD]
        out.history_lift = (sums[item, _LIFT] + no_link_lift) / clicks if clicks else np.nan


@inlined
def _describe_pairs(
    items: Array, totals: Array, entries: Array, shop_rate: float, per_candidate: Array
) -> None:
    """How each candidate has fared when it was shown after the trigger."""
    for i in range(len(per_candidate)):
        out, entry = per_candidate[i], entries[items[i]]
        out.pair_impressions = impressions = total(totals, entry, IMPRESSIONS)
        prior = out.click_rate[EVER] * shop_rate
        out.pair_click_rate = relative_rate(total(totals, entry, ANSWERS), impressions, prior)


@nested
def _relation(table: CountTable, sources: Groups, targets: Groups, as_of: int) -> _Relation:
    starts, numbers, entries = matches(table, sources.distinct, targets, as_of)
    trigger, from_trigger = sources.numbers[-1], np.full(len(targets.distinct), -1)
    for match in range(starts[trigger], starts[trigger + 1]):
        from_trigger[numbers[match]] = entries[match]
    return _Relation(sources.numbers, starts, numbers, entries, from_trigger, table.totals)


@inlined
def _matches_from(relation: _Relation, position: int) -> range:
    source = relation.sources[position]
    return range(relation.starts[source], relation.starts[source + 1])


@inlined
def _count(relation: _Relation, match: int, column: int) -> int:
    return total(relation.totals, relation.entries[match], column)


@inlined
def _outgoing(relation: _Relation, position: int, column: int) -> float:
    """All of a source's links, with their prior. They are its pair with ANY, which comes first."""
    own = _matches_from(relation, position)
    has_any = len(own) > 0 and relation.targets[own.start] == 0
    return (_count(relation, own.start, column) if has_any else 0) + PRIOR_LINKS


@inlined
def _add_codes(codes: Array, relation: _Relation, place_value: int) -> None:
    """Add one relation's digit to the codes of targets × clicks, which are left-padded."""
    clicks = len(relation.sources) - 1
    for position in range(clicks):
        for match in _matches_from(relation, position):
            bucket = _BUCKETS[min(_count(relation, match, LINKS), len(_BUCKETS) - 1)]
            codes[relation.targets[match], codes.shape[1] - clicks + position] += bucket * place_value


@inlined
def _add_up_clicks(sums: Array, graph: _Graph) -> float:
    """Fill each item's sums over the clicks. Returns the part of the lift that all items share."""
    transition, complementary, popularity = graph
    clicks = len(transition.sources) - 1
    weight, no_link_lift = (1 - RECENCY) / (1 - RECENCY**clicks), 0.0
    for position in range(clicks - 1, -1, -1):
        share = weight / _outgoing(complementary, position, LINKS)
        for match in _matches_from(popularity, position):
            sums[popularity.targets[match], _POPULAR] += _count(popularity, match, LINKS) * share

        outgoing, incoming = _outgoing(transition, position, LINKS), _outgoing(transition, position, REVERSED)
        no_link_lift += math.log(PRIOR_LINKS / outgoing)
        for match in _matches_from(transition, position):
            item, links = transition.targets[match], _count(transition, match, LINKS)
            sums[item, _BACKWARD] += _count(transition, match, REVERSED) * (weight / incoming)
            if links:
                sums[item, _NEWEST] += links / outgoing * (position == clicks - 1)
                sums[item, _FORWARD] += links * (weight / outgoing)
                sums[item, _LIFT] += math.log1p(links / (PRIOR_LINKS * sums[item, _CLICK_SHARE]))
        weight *= RECENCY
    return no_link_lift

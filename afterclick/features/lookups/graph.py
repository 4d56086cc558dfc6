"""Features from the relation graph: DUIN's relation codes, and how likely a candidate is to follow."""

import math
from typing import Any, NamedTuple

import numpy as np

from afterclick.features.aggregates.count_table import (
    CountTable,
    Matches,
    Views,
    fill_entries,
    fill_matches,
    scratch_for_matches,
    total,
)
from afterclick.features.history.activity import Request, Sizes
from afterclick.features.lookups.item import ATTRIBUTED_CLICKS, EVER, IMPRESSIONS, relative_rate
from afterclick.features.lookups.user import RECENCY
from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.groups import Groups, grouped
from afterclick.models.inputs import RELATION_BUCKETS

LINKS, ADJACENT, REVERSED = range(3)

PRIOR_LINKS = 10.0  # added to a source's links, so that its first few do not look certain

# A count's bucket is 0 for none, else 1 + floor(log2 count), up to the last.
_BUCKETS = np.array([count.bit_length() for count in range(2 ** (RELATION_BUCKETS - 2) + 1)], np.int8)

# What is summed over a user's clicks for each item, and its share of all users' clicks.
_NEWEST, _FORWARD, _BACKWARD, _LIFT, _POPULAR, _CLICK_SHARE = range(6)


class _Relation(NamedTuple):
    """One kind of link, from each click and lastly the trigger, to a request's items or attributes."""

    table: CountTable
    sources: Groups
    matches: Matches
    from_trigger: Array  # by target, the entry of its pair with the trigger, or -1


_Graph = tuple[_Relation, _Relation, _Relation]  # transition, complementary and popularity


class GraphScratch(NamedTuple):
    from_items: Groups
    from_attributes: Groups
    matches: tuple[Matches, Matches, Matches]  # by relation
    from_trigger: Array  # by relation
    item_codes: Array
    attribute_codes: Array
    sums: Array  # by item
    shown: Array  # each item's entries under the trigger


@nested
def graph_scratch(
    sizes: Sizes, history: Array, clicks: int, trigger: int, trigger_attribute: int
) -> GraphScratch:
    """`history` is that of the user's scratch, and holds so many clicks."""
    from_items = grouped(history[0][:clicks], trigger)
    from_attributes = grouped(history[1][:clicks], trigger_attribute)
    matches = (
        scratch_for_matches(len(from_items.distinct), sizes.items),
        scratch_for_matches(len(from_attributes.distinct), sizes.attributes),
        scratch_for_matches(len(from_attributes.distinct), sizes.items),
    )
    return GraphScratch(
        from_items,
        from_attributes,
        matches,
        np.full((len(matches), max(sizes.items, sizes.attributes)), -1),
        np.zeros((sizes.items, history.shape[1]), np.int16),
        np.zeros((sizes.attributes, history.shape[1]), np.int16),
        np.zeros((sizes.items, _CLICK_SHARE + 1)),
        np.empty((2, sizes.items), np.int64),
    )


@inlined
def fill_graph_features(
    request: Request,
    shop_rate: float,
    views: Views,
    scratch: GraphScratch,
    trigger_relations: Array,
    relations: Array,
    per_request: Any,
    per_candidate: Array,
) -> None:
    """Runs after the item kernel, whose shares and rates are its priors."""
    as_of, items, attributes = request.counts_as_of, request.items, request.attributes
    from_items, from_attributes, matches, from_trigger, item_codes, attribute_codes, sums, shown = scratch
    transition = _Relation(views.transition, from_items, matches[0], from_trigger[0])
    complementary = _Relation(views.complementary, from_attributes, matches[1], from_trigger[1])
    popularity = _Relation(views.popularity, from_attributes, matches[2], from_trigger[2])
    _find_links(transition, items, as_of)
    _find_links(complementary, attributes, as_of)
    _find_links(popularity, items, as_of)

    _add_codes(item_codes, transition, RELATION_BUCKETS**2)
    _add_codes(attribute_codes, complementary, RELATION_BUCKETS)
    _add_codes(item_codes, popularity, 1)
    _join_codes(request, item_codes, attribute_codes, trigger_relations, relations)

    _describe_links(request, (transition, complementary, popularity), sums, per_request, per_candidate)
    spare = transition.matches
    fill_entries(views.trigger_stats, request.trigger, items, as_of, spare, shown)
    _describe_pairs(items.numbers, views.trigger_stats.totals, shown[1], shop_rate, per_candidate)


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
    trigger = clicks = len(transition.sources.numbers) - 1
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

    links_of, complements_of = transition.table.totals, complementary.table.totals
    for i in range(len(per_candidate)):
        out, item, attribute = per_candidate[i], items[i], attributes[i]
        links = total(links_of, linked[item], LINKS)
        out.links, out.transition = links, links / outgoing
        out.transition_lift = (links / sums[item, _CLICK_SHARE] + PRIOR_LINKS) / outgoing
        out.adjacent = total(links_of, linked[item], ADJACENT) / adjacent
        out.reversed = total(links_of, linked[item], REVERSED) / incoming
        out.complementary = total(complements_of, complements[attribute], LINKS) / attribute_outgoing
        out.popularity = total(popularity.table.totals, popular[item], LINKS) / attribute_outgoing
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
        out.pair_click_rate = relative_rate(total(totals, entry, ATTRIBUTED_CLICKS), impressions, prior)


@inlined
def _find_links(relation: _Relation, targets: Groups, as_of: int) -> None:
    table, sources, matches, from_trigger = relation
    fill_matches(table, sources.distinct, targets, as_of, matches)
    for match in _matches_from(relation, len(sources.numbers) - 1):
        from_trigger[matches.numbers[match]] = matches.entries[match]


@inlined
def _matches_from(relation: _Relation, position: int) -> range:
    source = relation.sources.numbers[position]
    return range(relation.matches.starts[source], relation.matches.starts[source + 1])


@inlined
def _count(relation: _Relation, match: int, column: int) -> int:
    return total(relation.table.totals, relation.matches.entries[match], column)


@inlined
def _outgoing(relation: _Relation, position: int, column: int) -> float:
    """All of a source's links, with their prior. They are its pair with ANY, which comes first."""
    own = _matches_from(relation, position)
    has_any = len(own) > 0 and relation.matches.numbers[own.start] == 0
    return (_count(relation, own.start, column) if has_any else 0) + PRIOR_LINKS


@inlined
def _add_codes(codes: Array, relation: _Relation, place_value: int) -> None:
    """Add one relation's digit to the codes of targets × clicks, which are left-padded."""
    clicks = len(relation.sources.numbers) - 1
    for position in range(clicks):
        for match in _matches_from(relation, position):
            bucket = _BUCKETS[min(_count(relation, match, LINKS), len(_BUCKETS) - 1)]
            codes[relation.matches.numbers[match], codes.shape[1] - clicks + position] += bucket * place_value


@inlined
def _add_up_clicks(sums: Array, graph: _Graph) -> float:
    """Fill each item's sums over the clicks. Returns the part of the lift that all items share."""
    transition, complementary, popularity = graph
    clicks = len(transition.sources.numbers) - 1
    weight, no_link_lift = (1 - RECENCY) / (1 - RECENCY**clicks), 0.0
    for position in range(clicks - 1, -1, -1):
        share = weight / _outgoing(complementary, position, LINKS)
        for match in _matches_from(popularity, position):
            sums[popularity.matches.numbers[match], _POPULAR] += _count(popularity, match, LINKS) * share

        outgoing, incoming = _outgoing(transition, position, LINKS), _outgoing(transition, position, REVERSED)
        no_link_lift += math.log(PRIOR_LINKS / outgoing)
        for match in _matches_from(transition, position):
            item, links = transition.matches.numbers[match], _count(transition, match, LINKS)
            sums[item, _BACKWARD] += _count(transition, match, REVERSED) * (weight / incoming)
            if links:
                sums[item, _NEWEST] += links / outgoing * (position == clicks - 1)
                sums[item, _FORWARD] += links * (weight / outgoing)
                sums[item, _LIFT] += math.log1p(links / (PRIOR_LINKS * sums[item, _CLICK_SHARE]))
        weight *= RECENCY
    return no_link_lift

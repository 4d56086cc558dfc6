"""Finding the links from the trigger and the user's clicks to each candidate, and DUIN's codes for them."""

import math
from typing import Any, NamedTuple

import numpy as np

from afterclick.features.aggregates.count_table import (
    CountTable,
    Matches,
    fill_matches,
    scratch_for_matches,
    total,
)
from afterclick.features.aggregates.views import ADJACENT, LINKS, REVERSED
from afterclick.features.facts import PRIOR_LINKS, RECENCY, GraphFacts, HistoryLinks, Links
from afterclick.features.history.activity import Request, Sizes
from afterclick.features.lookups.item import ItemLookup, clicks_ever
from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.groups import Groups, grouped
from afterclick.models.inputs import RELATION_BUCKETS

# A count's bucket is 0 for none, else 1 + floor(log2 count), up to the last.
_BUCKETS = np.array([count.bit_length() for count in range(2 ** (RELATION_BUCKETS - 2) + 1)], np.int8)

_TRANSITION, _COMPLEMENTARY, _POPULARITY = range(3)
_NEWEST, _FORWARD, _BACKWARD, _FROM_ATTRIBUTE, _LOG_LIFT = range(len(HistoryLinks._fields))


class _Relation(NamedTuple):
    """One kind of link, from each click and lastly the trigger, to a request's items or attributes."""

    table: CountTable
    sources: Groups
    matches: Matches


class GraphLookup(NamedTuple):
    from_items: Groups
    from_attributes: Groups
    matches: tuple[Matches, Matches, Matches]  # by relation
    from_trigger: Array  # by relation and target: the entry of its pair with the trigger, or -1
    item_codes: Array
    attribute_codes: Array
    from_history: Array  # by item, the fields of HistoryLinks


@nested
def graph_lookup(request: Request, sizes: Sizes, history: Array, clicks: int) -> GraphLookup:
    """The rows of `history` are the keys of the user's items and of their attributes, for so many clicks."""
    from_items = grouped(history[0][:clicks], request.trigger)
    from_attributes = grouped(history[1][:clicks], request.trigger_attribute)
    matches = (
        scratch_for_matches(len(from_items.distinct), sizes.items),
        scratch_for_matches(len(from_attributes.distinct), sizes.attributes),
        scratch_for_matches(len(from_attributes.distinct), sizes.items),
    )
    return GraphLookup(
        from_items,
        from_attributes,
        matches,
        np.full((len(matches), max(sizes.items, sizes.attributes)), -1),
        np.zeros((sizes.items, history.shape[1]), np.int16),
        np.zeros((sizes.attributes, history.shape[1]), np.int16),
        np.zeros((sizes.items, _LOG_LIFT + 1)),
    )


@inlined
def find_links(
    request: Request,
    views: Any,
    items: ItemLookup,
    lookup: GraphLookup,
    trigger_relations: Array,
    relations: Array,
) -> None:
    """Fill the lookup, and the relation codes of the trigger and of each candidate."""
    from_items, from_attributes, matches, from_trigger, item_codes, attribute_codes, from_history = lookup
    transition = _Relation(views.transition, from_items, matches[_TRANSITION])
    complementary = _Relation(views.complementary, from_attributes, matches[_COMPLEMENTARY])
    popularity = _Relation(views.popularity, from_attributes, matches[_POPULARITY])
    _match(transition, request.items, request.counts_as_of, from_trigger[_TRANSITION])
    _match(complementary, request.attributes, request.counts_as_of, from_trigger[_COMPLEMENTARY])
    _match(popularity, request.items, request.counts_as_of, from_trigger[_POPULARITY])

    _add_codes(item_codes, transition, RELATION_BUCKETS**2)
    _add_codes(attribute_codes, complementary, RELATION_BUCKETS)
    _add_codes(item_codes, popularity, 1)
    _join_codes(request, item_codes, attribute_codes, trigger_relations, relations)
    _sum_over_clicks(from_history, transition, complementary, popularity, views, items)


@inlined
def trigger_links(views: Any, lookup: GraphLookup) -> Links:
    """To all items, which is its pair with ANY, number 0."""
    entries = lookup.from_trigger
    from_attribute = total(views.complementary.totals, entries[_COMPLEMENTARY, 0], LINKS)
    return _links(views.transition.totals, entries[_TRANSITION, 0], from_attribute)


@inlined
def graph_facts(request: Request, views: Any, lookup: GraphLookup, candidate: int) -> GraphFacts:
    item, attribute = request.items.numbers[candidate], request.attributes.numbers[candidate]
    entries, sums = lookup.from_trigger, lookup.from_history[item]
    from_attribute = total(views.popularity.totals, entries[_POPULARITY, item], LINKS)
    return GraphFacts(
        _links(views.transition.totals, entries[_TRANSITION, item], from_attribute),
        total(views.complementary.totals, entries[_COMPLEMENTARY, attribute], LINKS),
        HistoryLinks(sums[_NEWEST], sums[_FORWARD], sums[_BACKWARD], sums[_FROM_ATTRIBUTE], sums[_LOG_LIFT]),
    )


@inlined
def _links(totals: Array, entry: int, from_attribute: int) -> Links:
    forward, adjacent = total(totals, entry, LINKS), total(totals, entry, ADJACENT)
    return Links(forward, adjacent, total(totals, entry, REVERSED), from_attribute)


@inlined
def _match(relation: _Relation, targets: Groups, as_of: int, from_trigger: Array) -> None:
    table, sources, matches = relation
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
def _sum_over_clicks(
    sums: Array,
    transition: _Relation,
    complementary: _Relation,
    popularity: _Relation,
    views: Any,
    items: ItemLookup,
) -> None:
    """Fill each item's HistoryLinks. Few items are linked to a click, so only those are visited."""
    clicks, all_clicks = len(transition.sources.numbers) - 1, clicks_ever(views, items, 0)
    weight, unlinked_lift = (1 - RECENCY) / (1 - RECENCY**clicks), 0.0
    for position in range(clicks - 1, -1, -1):
        share = weight / _outgoing(complementary, position, LINKS)
        for match in _matches_from(popularity, position):
            sums[popularity.matches.numbers[match], _FROM_ATTRIBUTE] += (
                _count(popularity, match, LINKS) * share
            )

        outgoing, incoming = _outgoing(transition, position, LINKS), _outgoing(transition, position, REVERSED)
        unlinked_lift += math.log(PRIOR_LINKS / outgoing)
        for match in _matches_from(transition, position):
            item, links = transition.matches.numbers[match], _count(transition, match, LINKS)
            sums[item, _BACKWARD] += _count(transition, match, REVERSED) * (weight / incoming)
            if links:
                click_share = clicks_ever(views, items, item) / (all_clicks + 1) + 1e-9
                sums[item, _NEWEST] += links / outgoing * (position == clicks - 1)
                sums[item, _FORWARD] += links * (weight / outgoing)
                sums[item, _LOG_LIFT] += math.log1p(links / (PRIOR_LINKS * click_share))
        weight *= RECENCY
    for item in range(len(sums)):
        sums[item, _LOG_LIFT] = (sums[item, _LOG_LIFT] + unlinked_lift) / clicks if clicks else np.nan

"""One request through one model: retrieval, scores and the shop's rules.

The server, its console, `recommend` and the gate all get their lists here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from afterclick.errors import InputError
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.external.values import LiveValues
from afterclick.features.history.activity import PURCHASE
from afterclick.features.history.row import History
from afterclick.features.keys import keys_of
from afterclick.features.native.compiled import Array
from afterclick.features.spec import MOST_TRIGGERS
from afterclick.inference.candidates import DEFAULT_K, Candidates, Model, score_candidates, triggers_at
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.graph import graph_retrieval
from afterclick.retrieval.live import live_retrieval
from afterclick.retrieval.rules.arrange import Cap, Exposure, arrange
from afterclick.retrieval.rules.bound import BoundRules
from afterclick.retrieval.rules.columns import GROUP
from afterclick.retrieval.rules.just_bought import held_back
from afterclick.retrieval.rules.new_items import new_items, places_for_new, untried_items
from afterclick.retrieval.rules.pool import across_groups, variants_of, with_boosted, without

NEW_VISITOR = "afterclick-new-visitor"  # an id that no user has
_SPARE_NEW_ITEMS = 8  # for those that a cap or a boost rules out


@dataclass(frozen=True, kw_only=True)
class ListQuery:
    user_id: str
    now: int
    triggers: Sequence[str] = ()  # newest last; without any, the user's last click
    context: Mapping[str, str | None] = field(default_factory=dict)
    candidates: Sequence[str] | None = None
    k: int | None = None
    exclude: Sequence[str] = ()
    max_per_category: int | None = None
    bids: Mapping[str, float] | None = None
    rules: BoundRules = field(default_factory=BoundRules)


class MadeList(NamedTuple):
    candidates: Candidates
    shown: list[int]  # which of them, in the list's order

    @property
    def item_ids(self) -> list[str]:
        return [self.candidates.item_ids[index] for index in self.shown]


class _Pool(NamedTuple):
    """The items to score."""

    competing: list[str]
    pins: Mapping[str, int]
    k: int
    is_grouped: bool
    new: Sequence[str] = ()  # for the places below; they compete only if they are among the first too
    new_places: int = 0
    is_new: Array | None = None  # by catalogue row
    is_untried: Array | None = None  # likewise; no more of these than `new_places` come before the others


def make_list(
    query: ListQuery,
    model: Model,
    aggregates: Aggregates | None,
    history: History,
    external: LiveValues | None = None,
    lap: Callable[[str], None] = lambda stage: None,
) -> MadeList:
    """`aggregates` is None only for `passthrough`, when there are no counts for its spec."""
    triggers = triggers_at(query.triggers, history, query.now, model.spec)
    if query.candidates is not None:
        pool = _given(query.candidates, query, triggers, model, history)
    elif aggregates is None:
        raise InputError("candidates: required, as passthrough has no aggregates to retrieve from.")
    else:
        pool = _retrieved(query, triggers, model, aggregates, history)
        lap("recall")
    extra = [*pool.pins, *pool.new]
    found = score_candidates(
        model,
        aggregates,
        history,
        list(dict.fromkeys([*pool.competing, *extra])) if extra else pool.competing,
        user_id=query.user_id,
        now=query.now,
        triggers=triggers,
        context=query.context,
        external=external,
        lap=lap,
    )
    return MadeList(found, _shown(found, pool, query, model))


def _given(
    candidates: Sequence[str], query: ListQuery, triggers: list[str], model: Model, history: History
) -> _Pool:
    rules, catalogue = query.rules, model.catalogue
    items = dict.fromkeys(candidates)
    if pins := _pins(rules, triggers, query.k):
        on_sale = catalogue.retrievable[catalogue.rows(list(pins))]
        items |= {item_id: None for item_id, is_on_sale in zip(pins, on_sale, strict=True) if is_on_sale}
    for item_id in query.exclude:
        items.pop(item_id, None)
    if rules.passes is not None or rules.exclude_purchased:
        keys = keys_of(list(items))
        is_kept = ~np.isin(keys, rules.purchased_keys(history, query.now))
        if rules.passes is not None:
            is_kept &= rules.passes[catalogue.rows_of_keys(keys)]
        items = {item_id: None for item_id, kept in zip(items, is_kept, strict=True) if kept}
    pins = {item_id: place for item_id, place in pins.items() if item_id in items}
    return _Pool(list(items), pins, query.k or len(items), bool(rules.one_per_group))


def _retrieved(
    query: ListQuery, triggers: list[str], model: Model, aggregates: Aggregates, history: History
) -> _Pool:
    rules, spec, catalogue, k = query.rules, model.spec, model.catalogue, query.k or DEFAULT_K
    live = spec, catalogue, aggregates, history
    # Each retrieval leaves out the triggers that it reads.
    retriever = model.scorer.retriever if model.scorer else None
    if retriever:
        retrieve = live_retrieval(retriever, *live, now=query.now, trigger_ids=triggers)
        digs_deep = query.bids or query.max_per_category  # these can bring an item up from far down
        count = MAX_RETRIEVED if digs_deep else retriever.config.candidates_for(k)
        unread = triggers[:-MOST_TRIGGERS]
    else:
        retrieve = graph_retrieval(*live, now=query.now, trigger_id=triggers[-1] if triggers else None)
        count, unread = MAX_RETRIEVED, triggers[:-1]

    barred = [catalogue.rows([*query.exclude, *unread])] if query.exclude or unread else []
    if rules.exclude_purchased:
        barred.append(catalogue.rows_of_keys(rules.purchased_keys(history, query.now)))
    if is_grouped := rules.one_per_group is not False and GROUP in catalogue.types:
        barred.append(variants_of(catalogue.rows(triggers), catalogue))
        retrieve = across_groups(retrieve, catalogue, k)
    allowed = catalogue.retrievable if rules.passes is None else catalogue.retrievable & rules.passes
    allowed = without(allowed, *barred)

    pins = {
        item: place for item, place in _pins(rules, triggers, k).items() if allowed[catalogue.rows([item])[0]]
    }
    allowed = without(allowed, *_just_bought(query, model, history))
    competing = catalogue.ids(with_boosted(retrieve(allowed, count), retrieve, allowed, rules.boosts, k))

    as_of = aggregates.counts_as_of(query.now, spec)
    places = places_for_new(rules.new_item_share, k, query.user_id, triggers, query.now)
    is_new = new_items(aggregates, catalogue, as_of) if places else None
    new = [] if is_new is None else catalogue.ids(retrieve(allowed & is_new, 2 * places + _SPARE_NEW_ITEMS))
    is_untried = untried_items(aggregates, catalogue, as_of) if retriever else None
    return _Pool(competing, pins, k, is_grouped, new, places, is_new, is_untried)


def _just_bought(query: ListQuery, model: Model, history: History) -> list[Array]:
    retriever = model.scorer.retriever if model.scorer else None
    rates = retriever.repeat_rates if retriever and history.totals[PURCHASE] else None
    if rates is None or query.rules.exclude_purchased is False:
        return []
    return [held_back(history, query.user_id, query.now - model.spec.trigger_window, model.catalogue, rates)]


def _pins(rules: BoundRules, triggers: list[str], k: int | None) -> dict[str, int]:
    """Those that fit the list. A scenario's pin must not show an item on its own page."""
    return {
        item: place for item, place in rules.pins.items() if place <= (k or place) and item not in triggers
    }


def _shown(found: Candidates, pool: _Pool, query: ListQuery, model: Model) -> list[int]:
    catalogue, item_ids, rows = model.catalogue, found.item_ids, found.rows
    factors = query.rules.factors(rows)
    # `passthrough` has no scores for a boost to multiply, so there the nth candidate is worth 1/n.
    merit = found.scores.expected if model.scorer else 1 / np.arange(1, len(rows) + 1)
    if model.scorer and (bids := query.bids):
        merit = merit * np.array([bids.get(item_id, 1.0) for item_id in item_ids])
    order = np.argsort(-(merit * factors)[: len(pool.competing)], kind="stable")
    if pool.is_untried is not None:
        # Only their text speaks for them, and they may be dead stock. A boost is the shop's own word.
        is_unproven = (pool.is_untried[rows] & (factors <= 1))[order]
        is_surplus = is_unproven & (is_unproven.cumsum() > pool.new_places)
        order = order[np.argsort(is_surplus | (merit * factors == 0)[order], kind="stable")]

    caps = [Cap(catalogue.attribute_keys(GROUP)[rows], 1)] if pool.is_grouped else []
    if query.max_per_category:
        caps.append(Cap(catalogue.attribute_keys("category")[rows], query.max_per_category))
    numbers = {item_id: n for n, item_id in enumerate(item_ids)} if pool.pins or pool.new else {}
    pins = {numbers[item]: place for item, place in pool.pins.items() if found.available[numbers[item]]}
    exposure = Exposure()
    if pool.new and pool.is_new is not None:
        is_demoted = np.broadcast_to(factors, len(rows)) < 1
        relevant = [numbers[item_id] for item_id in pool.new if not is_demoted[numbers[item_id]]]
        exposure = Exposure(pool.new_places, relevant, set(np.flatnonzero(pool.is_new[rows]).tolist()))
    return arrange(order.compress(found.available[order]).tolist(), pool.k, caps, pins, exposure)

"""Finding a user's latest events before a request: the paired sequences, and tallies for each candidate."""

import math
from typing import NamedTuple

import numpy as np

from afterclick.clock import SECOND
from afterclick.features.facts import PAST_EVENT, RECENCY, OwnFacts, Tally
from afterclick.features.history.activity import (
    CART,
    CLICK,
    IMPRESSION,
    KEPT,
    KINDS,
    PURCHASE,
    Activity,
    Request,
    Sizes,
    known_before,
    order_recent,
)
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.groups import Groups, slot_of
from afterclick.features.spec import MAX_HISTORY
from afterclick.models.inputs import AGE_BUCKETS

_TALLY = np.dtype([(name, np.float64) for name in Tally._fields])


class Sequences(NamedTuple):
    """Newest last and left-padded. Items are catalogue rows."""

    history: Array
    history_triggers: Array
    history_ages: Array
    carts: Array
    purchases: Array


class UserLookup(NamedTuple):
    order: Array  # scratch: by kind, the indices of the latest events
    ever: Array  # by kind, how many events the user has had
    past: Array  # the latest impressions and clicks, as two rows of PAST_EVENT
    tallies: tuple[Array, Array, Array]  # of items, attributes and brands: by kind, then by distinct key
    history: Array  # the keys of the items in the history sequence, then of their attributes


@nested
def user_lookup(sizes: Sizes, history: int) -> UserLookup:
    tallies = (
        np.zeros((KINDS, sizes.items), _TALLY),
        np.zeros((CLICK + 1, sizes.attributes), _TALLY),
        np.zeros((CLICK + 1, sizes.brands), _TALLY),
    )
    return UserLookup(
        np.empty((KINDS, max(KEPT)), np.int64),
        np.zeros(KINDS),
        np.empty((CLICK + 1, max(KEPT)), PAST_EVENT),
        tallies,
        np.empty((2, history), np.int64),
    )


@inlined
def find_user_events(
    request: Request, activity: Activity, trigger_window: int, lookup: UserLookup, sequences: Sequences
) -> tuple[int, int]:
    """Fill the lookup and the sequences. Returns how many impressions and clicks `past` holds."""
    starts, forgotten, _, known_at, items, _ = activity
    user, now, trigger = request.user, request.time, request.trigger
    order, ever, past, tallies, history = lookup
    shown = order[IMPRESSION][: order_recent(activity, user, IMPRESSION, now, order[IMPRESSION])]
    all_clicks = order[CLICK][: order_recent(activity, user, CLICK, now, order[CLICK])]
    carts = order[CART][: order_recent(activity, user, CART, now, order[CART])]
    purchases = order[PURCHASE][: order_recent(activity, user, PURCHASE, now, order[PURCHASE])]

    # The click on the trigger races the request, so it is left out whether or not it has arrived.
    end = len(all_clicks)
    while end and items.key[all_clicks[end - 1]] == trigger:
        end -= 1
    clicks = all_clicks[max(0, end - MAX_HISTORY) : end]

    for kind in range(KINDS if user >= 0 else 0):
        run = user * KINDS + kind
        ever[kind] = forgotten[run] + known_before(starts, known_at, user, kind, now)[1] - starts[run]
    ever[CLICK] += (trigger != NO_KEY) - (len(all_clicks) - end)

    _fill_clicks(activity, all_clicks[:end], now, trigger_window, sequences)
    _fill_tail(sequences.carts, items.row, carts)
    _fill_tail(sequences.purchases, items.row, purchases)
    _gather(activity, shown, past[IMPRESSION])
    _gather(activity, clicks, past[CLICK])
    _tally_all(request, activity, (shown, clicks, carts, purchases), tallies)

    length = min(end, len(sequences.history))
    _fill_tail(history[0][:length], items.key, clicks)
    _fill_tail(history[1][:length], items.attribute, clicks)
    return len(shown), len(clicks)


@inlined
def mean_price(events: Array) -> float:
    spent = priced = 0.0
    for event in events:
        if event.price > 0:
            spent, priced = spent + event.price, priced + 1
    return spent / priced


@inlined
def own_facts(request: Request, lookup: UserLookup, candidate: int) -> OwnFacts:
    by_item, by_attribute, by_brand = lookup.tallies
    item, attribute = request.items.numbers[candidate], request.attributes.numbers[candidate]
    brand = request.brands.numbers[candidate]
    return OwnFacts(
        _read(by_item, IMPRESSION, item),
        _read(by_item, CLICK, item),
        _read(by_item, CART, item),
        _read(by_item, PURCHASE, item),
        _read(by_attribute, IMPRESSION, attribute),
        _read(by_attribute, CLICK, attribute),
        _read(by_brand, IMPRESSION, brand),
        _read(by_brand, CLICK, brand),
    )


@inlined
def _read(tallies: Array, kind: int, number: int) -> Tally:
    tally = tallies[kind, number]
    if tally.events:
        return Tally(tally.events, tally.recent, tally.age, tally.instants_since)
    return Tally(0.0, 0.0, np.nan, np.nan)


@inlined
def _fill_tail(sequence: Array, values: Array, events: Array) -> None:
    for back in range(1, min(len(sequence), len(events)) + 1):
        sequence[-back] = values[events[-back]]


@inlined
def _fill_clicks(activity: Activity, clicks: Array, now: int, window: int, out: Sequences) -> None:
    time, rows = activity.time, activity.items.row
    for back in range(1, min(len(out.history), len(clicks)) + 1):
        click = clicks[-back]
        paired = activity.triggers.row[click]
        if not paired and back < len(clicks) and time[click] - time[clicks[-back - 1]] <= window:
            paired = rows[clicks[-back - 1]]
        out.history[-back], out.history_triggers[-back] = rows[click], paired
        out.history_ages[-back] = min(AGE_BUCKETS - 1, 1 + int(math.log2(1 + (now - time[click]) / SECOND)))


@inlined
def _gather(activity: Activity, events: Array, out: Array) -> None:
    items = activity.items
    for i, event in enumerate(events):
        past = out[i]
        past.time, past.item, past.price = activity.time[event], items.key[event], items.price[event]
        past.attribute, past.trigger_attribute = items.attribute[event], activity.triggers.attribute[event]


@inlined
def _tally_all(
    request: Request,
    activity: Activity,
    events_by_kind: tuple[Array, ...],
    tallies: tuple[Array, Array, Array],
) -> None:
    time, past, now = activity.time, activity.items, request.time
    by_item, by_attribute, by_brand = tallies
    for kind, events in enumerate(events_by_kind):
        _tally(by_item[kind], request.items, past.key, events, time, now)
        if kind < len(by_attribute):
            _tally(by_attribute[kind], request.attributes, past.attribute, events, time, now)
            _tally(by_brand[kind], request.brands, past.brand, events, time, now)


@inlined
def _tally(tallies: Array, groups: Groups, keys: Array, events: Array, time: Array, now: int) -> None:
    slots, _, distinct, _ = groups
    weight, instants = 1.0, 0
    for back in range(1, len(events) + 1):
        event = events[-back]
        if back > 1 and time[event] != time[events[1 - back]]:
            weight, instants = weight * RECENCY, instants + 1
        number = slots[slot_of(slots, distinct, keys[event])]
        if number >= 0 and keys[event] != NO_KEY:
            tally = tallies[number]
            if not tally.events:
                tally.age, tally.instants_since = (now - time[event]) / SECOND, instants
            tally.events += 1
            tally.recent += weight

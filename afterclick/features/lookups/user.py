"""Features from a user's own events: the paired sequences, and what they have seen and clicked."""

import math
from typing import Any, NamedTuple

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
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

RECENCY = 0.7  # each click weighs this much less than the one after it

# Of one kind of event, for each distinct key among the candidates: how many there are, their sum weighted by
# recency, the age of the last, and how many distinct instants have had events since.
_TALLY = np.dtype(
    [("events", np.float64), ("recent", np.float64), ("age", np.float32), ("since", np.float32)]
)


class Sequences(NamedTuple):
    """Newest last and left-padded. Items are catalogue rows."""

    history: Array
    history_triggers: Array
    history_ages: Array
    carts: Array
    purchases: Array


class UserScratch(NamedTuple):
    order: Array  # by kind, the indices of the latest events
    ever: Array  # by kind, how many the user has had
    tallies: tuple[Array, Array, Array]  # of items, attributes and brands: by kind, then by number
    history: Array  # the keys of its items, then of their attributes


@nested
def user_scratch(sizes: Sizes, history: int) -> UserScratch:
    tallies = (
        np.zeros((KINDS, sizes.items), _TALLY),
        np.zeros((CLICK + 1, sizes.attributes), _TALLY),
        np.zeros((CLICK + 1, sizes.brands), _TALLY),
    )
    return UserScratch(
        np.empty((KINDS, max(KEPT)), np.int64), np.zeros(KINDS), tallies, np.empty((2, history), np.int64)
    )


@inlined
def fill_user_features(
    request: Request,
    activity: Activity,
    trigger_window: int,
    scratch: UserScratch,
    sequences: Sequences,
    per_request: Any,
    per_candidate: Array,
) -> int:
    """Returns how many clicks the scratch's history holds."""
    starts, forgotten, _, known_at, items, _ = activity
    user, now, trigger = request.user, request.time, request.trigger
    order, ever, tallies, history = scratch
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
    _describe_user(activity, shown, clicks, ever, now, trigger, per_request)
    _describe_candidates(request, activity, (shown, clicks, carts, purchases), tallies, per_candidate)

    length = min(end, len(sequences.history))
    _fill_tail(history[0][:length], items.key, all_clicks[:end])
    _fill_tail(history[1][:length], items.attribute, all_clicks[:end])
    return length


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
def _count_since(time: Array, events: Array, instant: int) -> int:
    count = 0
    while count < len(events) and time[events[-count - 1]] >= instant:
        count += 1
    return count


@inlined
def _describe_user(
    activity: Activity, shown: Array, clicks: Array, ever: Array, now: int, trigger: int, out: Any
) -> None:
    time, items = activity.time, activity.items
    out.has_trigger = trigger != NO_KEY
    out.hour_of_day = now % DAY / HOUR
    out.user_clicks, out.user_impressions = ever[CLICK], ever[IMPRESSION]
    out.user_conversions = ever[CART] + ever[PURCHASE]
    out.user_click_rate = (ever[CLICK] + 1) / (ever[IMPRESSION] + 3) if len(shown) else np.nan
    out.last_click_age = (now - time[clicks[-1]]) / SECOND if len(clicks) else np.nan
    out.last_shown_age = (now - time[shown[-1]]) / SECOND if len(shown) else np.nan
    out.last_list_size = _count_since(time, shown, time[shown[-1]]) if len(shown) else 0
    out.clicks_30m, out.clicks_1d = (
        _count_since(time, clicks, now - 30 * MINUTE),
        _count_since(time, clicks, now - DAY),
    )
    out.shown_30m, out.shown_1d = (
        _count_since(time, shown, now - 30 * MINUTE),
        _count_since(time, shown, now - DAY),
    )

    # When the trigger was last shown stands in for when it was clicked.
    out.trigger_shown_age = out.shown_since_trigger = np.nan
    for back in range(1, len(shown) + 1):
        if items.key[shown[-back]] == trigger:
            out.trigger_shown_age = (now - time[shown[-back]]) / SECOND
            out.shown_since_trigger = _count_since(time, shown, time[shown[-back]] + 1)
            break
    out.rate_last_5 = _recent_rate(time, shown, clicks, 5, out.shown_since_trigger)
    out.rate_last_25 = _recent_rate(time, shown, clicks, 25, out.shown_since_trigger)

    paired = similar = 0
    for click in clicks:
        if activity.triggers.attribute[click] != NO_KEY:
            paired += 1
            similar += activity.triggers.attribute[click] == items.attribute[click]
    out.same_attribute_share = (similar + 0.5) / (paired + 1) if paired else np.nan


@inlined
def _recent_rate(
    time: Array, shown: Array, clicks: Array, impressions: int, shown_since_trigger: float
) -> float:
    """Clicks per impression, over whole lists that hold at least the user's last so many impressions."""
    if not len(shown):
        return np.nan
    since = time[shown[-min(impressions, len(shown))]]
    count = _count_since(time, shown, since)
    return (_count_since(time, clicks, since) + (shown_since_trigger < count) + 0.5) / (count + 1)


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
                tally.age, tally.since = (now - time[event]) / SECOND, instants
            tally.events += 1
            tally.recent += weight


@inlined
def _describe_candidates(
    request: Request,
    activity: Activity,
    events: tuple[Array, ...],
    tallies: tuple[Array, Array, Array],
    per_candidate: Array,
) -> None:
    """The events are by kind."""
    time, past, now = activity.time, activity.items, request.time
    items, attributes, brands = request.items, request.attributes, request.brands
    by_item, by_attribute, by_brand = tallies
    for kind in range(len(by_item)):
        _tally(by_item[kind], items, past.key, events[kind], time, now)
    for kind in range(len(by_attribute)):
        _tally(by_attribute[kind], attributes, past.attribute, events[kind], time, now)
        _tally(by_brand[kind], brands, past.brand, events[kind], time, now)

    shown, clicks = events[IMPRESSION], events[CLICK]
    spent = priced = 0.0
    for click in clicks:
        if past.price[click] > 0:
            spent, priced = spent + past.price[click], priced + 1
    own_rate = (len(clicks) + 1) / (len(shown) + 3)
    has_attribute, has_brand = request.trigger_attribute != NO_KEY, request.trigger_brand != NO_KEY

    for i in range(len(per_candidate)):
        out, item = per_candidate[i], items.numbers[i]
        attribute, brand = attributes.numbers[i], brands.numbers[i]
        same_attribute = has_attribute and attribute == attributes.numbers[-1]
        out.is_trigger, out.same_attribute = item == items.numbers[-1], same_attribute
        out.same_brand = has_brand and brand == brands.numbers[-1]

        clicked, seen = by_item[CLICK, item], by_item[IMPRESSION, item]
        out.times_clicked, out.times_shown = clicked.events, seen.events
        out.click_age = clicked.age if clicked.events else np.nan
        out.clicks_since = clicked.since if clicked.events else np.nan
        out.shown_age = seen.age if seen.events else np.nan
        out.lists_since = seen.since if seen.events else np.nan
        out.times_converted = by_item[CART, item].events + by_item[PURCHASE, item].events

        clicked, seen = by_attribute[CLICK, attribute], by_attribute[IMPRESSION, attribute]
        out.attribute_clicks = clicked.events / (len(clicks) + 1)
        out.attribute_recent_clicks, out.attribute_shown = clicked.recent, seen.events
        out.own_attribute_rate = (clicked.events + same_attribute + 1) / (seen.events * own_rate + 1)
        out.brand_clicks, out.brand_shown = by_brand[CLICK, brand].events, by_brand[IMPRESSION, brand].events
        out.price_to_history = request.prices[i] * priced / spent

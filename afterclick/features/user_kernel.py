"""Features from a user's own events: the paired sequences, and what they have seen and clicked."""

import math
from typing import Any, NamedTuple

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
from afterclick.features.activity import (
    CART,
    CLICK,
    IMPRESSION,
    KINDS,
    PURCHASE,
    Activity,
    Request,
    known_before,
    recent_events,
)
from afterclick.features.compiled import Array, inlined, nested
from afterclick.features.keys import NO_KEY, Groups, slot_of
from afterclick.features.scratch import Scratch, empty, full
from afterclick.features.spec import MAX_HISTORY
from afterclick.models.inputs import AGE_BUCKETS

RECENCY = 0.7  # each click weighs this much less than the one after it


class Sequences(NamedTuple):
    """Newest last and left-padded. Items are catalogue rows."""

    history: Array
    history_triggers: Array
    history_ages: Array
    carts: Array
    purchases: Array


@nested
def fill_user_features(
    scratch: Scratch,
    request: Request,
    activity: Activity,
    trigger_window: int,
    sequences: Sequences,
    per_request: Any,
    per_candidate: Array,
) -> tuple[Array, Array]:
    """Returns the keys of the history's items, and of their attributes."""
    starts, forgotten, _, known_at, items, _ = activity
    user, now, trigger = request.user, request.time, request.trigger
    shown, all_clicks, carts, purchases = recent_events(scratch, activity, user, now)

    # The click on the trigger races the request, so it is left out whether or not it has arrived.
    end = len(all_clicks)
    while end and items.key[all_clicks[end - 1]] == trigger:
        end -= 1
    clicks = all_clicks[max(0, end - MAX_HISTORY) : end]

    ever = full(scratch, (KINDS,), 0, np.float64)
    for kind in range(KINDS if user >= 0 else 0):
        run = user * KINDS + kind
        ever[kind] = forgotten[run] + known_before(starts, known_at, user, kind, now)[1] - starts[run]
    ever[CLICK] += (trigger != NO_KEY) - (len(all_clicks) - end)

    _fill_clicks(activity, all_clicks[:end], now, trigger_window, sequences)
    _fill_tail(sequences.carts, items.row, carts)
    _fill_tail(sequences.purchases, items.row, purchases)
    _describe_user(activity, shown, clicks, ever, now, trigger, per_request)
    _describe_candidates(scratch, request, activity, shown, clicks, carts, purchases, per_candidate)

    history = empty(scratch, (2, min(end, len(sequences.history))), np.int64)
    _fill_tail(history[0], items.key, all_clicks[:end])
    _fill_tail(history[1], items.attribute, all_clicks[:end])
    return history[0], history[1]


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


class _Tally(NamedTuple):
    """Of some events, for each distinct key among the candidates."""

    events: Array
    recent: Array  # their sum, weighted by recency
    age: Array  # of the last, or NaN
    since: Array  # how many distinct instants have had events since the last, or NaN


@nested
def _tally(scratch: Scratch, groups: Groups, keys: Array, events: Array, time: Array, now: int) -> _Tally:
    slots, _, distinct, _ = groups
    sums = full(scratch, (2, len(distinct)), 0, np.float64)
    lasts = full(scratch, (2, len(distinct)), np.nan, np.float32)
    tally = _Tally(sums[0], sums[1], lasts[0], lasts[1])
    weight, instants = 1.0, 0
    for back in range(1, len(events) + 1):
        event = events[-back]
        if back > 1 and time[event] != time[events[1 - back]]:
            weight, instants = weight * RECENCY, instants + 1
        number = slots[slot_of(slots, distinct, keys[event])]
        if number >= 0 and keys[event] != NO_KEY:
            if not tally.events[number]:
                tally.age[number], tally.since[number] = (now - time[event]) / SECOND, instants
            tally.events[number] += 1
            tally.recent[number] += weight
    return tally


@nested
def _describe_candidates(
    scratch: Scratch,
    request: Request,
    activity: Activity,
    shown: Array,
    clicks: Array,
    carts: Array,
    purchases: Array,
    per_candidate: Array,
) -> None:
    time, past, now = activity.time, activity.items, request.time
    items, attributes, brands = request.items, request.attributes, request.brands
    item_clicks = _tally(scratch, items, past.key, clicks, time, now)
    item_shown = _tally(scratch, items, past.key, shown, time, now)
    item_carts = _tally(scratch, items, past.key, carts, time, now)
    item_orders = _tally(scratch, items, past.key, purchases, time, now)
    attribute_clicks = _tally(scratch, attributes, past.attribute, clicks, time, now)
    attribute_shown = _tally(scratch, attributes, past.attribute, shown, time, now)
    brand_clicks = _tally(scratch, brands, past.brand, clicks, time, now)
    brand_shown = _tally(scratch, brands, past.brand, shown, time, now)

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
        out.times_clicked, out.times_shown = item_clicks.events[item], item_shown.events[item]
        out.click_age, out.clicks_since = item_clicks.age[item], item_clicks.since[item]
        out.shown_age, out.lists_since = item_shown.age[item], item_shown.since[item]
        out.times_converted = item_carts.events[item] + item_orders.events[item]
        out.attribute_clicks = attribute_clicks.events[attribute] / (len(clicks) + 1)
        out.attribute_recent_clicks = attribute_clicks.recent[attribute]
        out.attribute_shown = attribute_shown.events[attribute]
        clicked = attribute_clicks.events[attribute] + same_attribute
        out.own_attribute_rate = (clicked + 1) / (attribute_shown.events[attribute] * own_rate + 1)
        out.brand_clicks, out.brand_shown = brand_clicks.events[brand], brand_shown.events[brand]
        out.price_to_history = request.prices[i] * priced / spent

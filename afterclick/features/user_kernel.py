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
    request: Request,
    activity: Activity,
    trigger_window: int,
    sequences: Sequences,
    per_request: Any,
    per_candidate: Array,
) -> Array:
    """Returns the clicks that are in the history, as indices into the activity."""
    starts, forgotten, time, known_at, items, _ = activity
    user, now, trigger = request.user, request.time, request.trigger
    shown = recent_events(starts, time, known_at, user, IMPRESSION, now)
    carts = recent_events(starts, time, known_at, user, CART, now)
    purchases = recent_events(starts, time, known_at, user, PURCHASE, now)
    all_clicks = recent_events(starts, time, known_at, user, CLICK, now)

    # The click on the trigger races the request, so it is left out whether or not it has arrived.
    end = len(all_clicks)
    while end and items.key[all_clicks[end - 1]] == trigger:
        end -= 1
    clicks = all_clicks[max(0, end - MAX_HISTORY) : end]

    ever = np.zeros(KINDS)
    for kind in range(KINDS if user >= 0 else 0):
        run = user * KINDS + kind
        ever[kind] = forgotten[run] + known_before(starts, known_at, user, kind, now)[1] - starts[run]
    ever[CLICK] += (trigger != NO_KEY) - (len(all_clicks) - end)

    _fill_clicks(activity, all_clicks[:end], now, trigger_window, sequences)
    _fill_tail(sequences.carts, items.row, carts)
    _fill_tail(sequences.purchases, items.row, purchases)
    _describe_user(activity, shown, clicks, ever, now, trigger, per_request)
    _describe_candidates(request, activity, shown, clicks, carts, purchases, per_candidate)
    return all_clicks[max(0, end - len(sequences.history)) : end]


@inlined
def _fill_tail(sequence: Array, rows: Array, events: Array) -> None:
    for back in range(1, min(len(sequence), len(events)) + 1):
        sequence[-back] = rows[events[-back]]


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


@nested
def _tally(groups: Groups, keys: Array, events: Array, time: Array, now: int) -> Array:
    """For each distinct key among the candidates: its events, their recency-weighted sum, the age of
    the last, and how many distinct instants have had events since."""
    slots, _, distinct, _ = groups
    tally = np.zeros((len(distinct), 4))
    weight, instants = 1.0, 0
    for back in range(1, len(events) + 1):
        event = events[-back]
        if back > 1 and time[event] != time[events[1 - back]]:
            weight, instants = weight * RECENCY, instants + 1
        number = slots[slot_of(slots, distinct, keys[event])]
        if number >= 0 and keys[event] != NO_KEY:
            if not tally[number, 0]:
                tally[number, 2], tally[number, 3] = (now - time[event]) / SECOND, instants
            tally[number, 0] += 1
            tally[number, 1] += weight
    return tally


@nested
def _describe_candidates(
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
    item_clicks, item_shown = (
        _tally(items, past.key, clicks, time, now),
        _tally(items, past.key, shown, time, now),
    )
    item_carts, item_orders = (
        _tally(items, past.key, carts, time, now),
        _tally(items, past.key, purchases, time, now),
    )
    attribute_clicks = _tally(attributes, past.attribute, clicks, time, now)
    attribute_shown = _tally(attributes, past.attribute, shown, time, now)
    brand_clicks, brand_shown = (
        _tally(brands, past.brand, clicks, time, now),
        _tally(brands, past.brand, shown, time, now),
    )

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
        out.times_clicked, out.times_shown = item_clicks[item, 0], item_shown[item, 0]
        out.click_age = item_clicks[item, 2] if item_clicks[item, 0] else np.nan
        out.clicks_since = item_clicks[item, 3] if item_clicks[item, 0] else np.nan
        out.shown_age = item_shown[item, 2] if item_shown[item, 0] else np.nan
        out.lists_since = item_shown[item, 3] if item_shown[item, 0] else np.nan
        out.times_converted = item_carts[item, 0] + item_orders[item, 0]
        out.attribute_clicks = attribute_clicks[attribute, 0] / (len(clicks) + 1)
        out.attribute_recent_clicks = attribute_clicks[attribute, 1]
        out.attribute_shown = attribute_shown[attribute, 0]
        clicked = attribute_clicks[attribute, 0] + same_attribute
        out.own_attribute_rate = (clicked + 1) / (attribute_shown[attribute, 0] * own_rate + 1)
        out.brand_clicks, out.brand_shown = brand_clicks[brand, 0], brand_shown[brand, 0]
        out.price_to_history = request.prices[i] * priced / spent

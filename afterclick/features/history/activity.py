"""Users' events as arrays, and the point-in-time cut through them."""

from typing import NamedTuple

import numpy as np

from afterclick.data.event_kinds import HISTORY_KINDS, HISTORY_LIMITS
from afterclick.features.catalogue import Items
from afterclick.features.native.compiled import Array, compiled, inlined, nested
from afterclick.features.native.groups import Groups, grouped

# Plain numbers, which Numba compiles in.
IMPRESSION, CLICK, CART, PURCHASE = map(HISTORY_KINDS.index, ("impression", "click", "cart", "purchase"))
KINDS = len(HISTORY_KINDS)
KEPT = tuple(limits.kept for limits in HISTORY_LIMITS.values())  # the latest of each kind that features see


class Activity(NamedTuple):
    """Events sorted by user, kind, when they became known, time and item.

    Run u·KINDS + k holds user u's events of kind k.
    """

    starts: Array  # of each run, and the end of the last
    forgotten: Array  # for each run, how many earlier events the arrays leave out
    time: Array
    known_at: Array
    items: Items
    triggers: Items


class Requests(NamedTuple):
    user: Array  # index into an Activity, or -1 for a user with no events
    time: Array
    counts_as_of: Array
    triggers: Items
    starts: Array  # of each request's candidates, and the end of the last
    candidates: Items


class Request(NamedTuple):
    """One of the requests. DUIN treats the trigger like a candidate, so it goes last in each group."""

    user: int
    time: int
    counts_as_of: int
    trigger: int
    trigger_attribute: int
    trigger_brand: int
    trigger_price: float
    items: Groups
    attributes: Groups
    brands: Groups
    prices: Array  # of the candidates


@nested
def request_at(requests: Requests, index: int) -> Request:
    user, time, counts_as_of, triggers, starts, candidates = requests
    own = slice(starts[index], starts[index + 1])
    key, attribute, brand = triggers.key[index], triggers.attribute[index], triggers.brand[index]
    return Request(
        user[index],
        time[index],
        counts_as_of[index],
        key,
        attribute,
        brand,
        triggers.price[index],
        grouped(candidates.key[own], key),
        grouped(candidates.attribute[own], attribute),
        grouped(candidates.brand[own], brand),
        candidates.price[own],
    )


class Sizes(NamedTuple):
    """How many distinct ones a request has."""

    items: int
    attributes: int
    brands: int


@inlined
def sizes_of(request: Request) -> Sizes:
    return Sizes(len(request.items.distinct), len(request.attributes.distinct), len(request.brands.distinct))


@inlined
def known_before(starts: Array, known_at: Array, user: int, kind: int, instant: int) -> tuple[int, int]:
    """The range of a user's latest events of one kind among those known strictly before an instant."""
    if user < 0:
        return 0, 0
    first = starts[user * KINDS + kind]
    low, high = first, starts[user * KINDS + kind + 1]
    while low < high:
        middle = (low + high) // 2
        if known_at[middle] < instant:
            low = middle + 1
        else:
            high = middle
    return max(first, low - KEPT[kind]), low


@inlined
def order_recent(activity: Activity, user: int, kind: int, instant: int, order: Array) -> int:
    """Write those events' indices in the order they happened, late arrivals too. Returns how many."""
    start, stop = known_before(activity.starts, activity.known_at, user, kind, instant)
    for count in range(stop - start):
        insert_by_time(order, 0, count, start + count, activity.time)
    return stop - start


@inlined
def insert_by_time(order: Array, floor: int, count: int, event: int, time: Array) -> int:
    """Insert an event into order[floor:count], which is sorted by time, and say where it went."""
    place = count
    while place > floor and time[order[place - 1]] > time[event]:
        order[place] = order[place - 1]
        place -= 1
    order[place] = event
    return place


@compiled
def derived_triggers(
    starts: Array, time: Array, known_at: Array, users: Array, instants: Array, window: int, with_carts: bool
) -> Array:
    """For each user and instant, the index of their last click or cart within the window, else -1."""
    result = np.full(len(users), -1, np.int64)
    for i in range(len(users)):
        since = instants[i] - window
        for kind in (CLICK, CART if with_carts else CLICK):
            start, stop = known_before(starts, known_at, users[i], kind, instants[i])
            for event in range(start, stop):
                if time[event] >= since:
                    result[i], since = event, time[event]
    return result

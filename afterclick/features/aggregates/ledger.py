"""The events that the aggregates hold, by user. It bounds each user's say, and can take it out again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from afterclick.clock import DAY
from afterclick.data.event_kinds import HISTORY_LIMITS
from afterclick.features.history.activity import CLICK, IMPRESSION, KINDS
from afterclick.features.history.timeline import Timeline
from afterclick.features.keys import NO_KEY
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.storage import Location

# How many of one user's events of each kind count: on one item, and on one day.
MOST_PER_ITEM = tuple(limits.most_per_item for limits in HISTORY_LIMITS.values())
MOST_PER_DAY = tuple(limits.most_per_day for limits in HISTORY_LIMITS.values())


class CountedEvents(NamedTuple):
    """Events sorted by user and kind, and then in the order they were counted. Ids are keys."""

    user: Array
    kind: Array
    counted_at: Array
    time: Array
    item: Array
    trigger: Array
    is_attributed: Array  # a click on a real impression, which counts in click-through rates
    is_return: Array  # a second click on an item, which only makes links: going back shows what is compared

    @classmethod
    def empty(cls) -> "CountedEvents":
        none = np.empty(0, np.int64)
        return cls(none, none.astype(np.int8), none, none, none, none, *[none.astype(bool)] * 2)

    @classmethod
    def of(cls, timeline: Timeline, counting: pa.Table, since: int = 0) -> "CountedEvents":
        """The events that may count from `since` on. `counting` has `counted_at` and `is_attributed`."""
        runs = timeline.runs
        run = np.repeat(np.arange(len(runs.starts) - 1), np.diff(runs.starts))
        counted_at, is_attributed = (
            counting["counted_at"].fill_null(-1).to_numpy(),
            counting["is_attributed"].to_numpy(),
        )
        columns = counted_at, timeline.time, timeline.item_keys, timeline.trigger_keys, is_attributed
        events = cls(
            runs.user_keys[run // KINDS],
            (run % KINDS).astype(np.int8),
            *columns,
            np.zeros_like(is_attributed),
        )

        # The timeline's order stands, but for clicks that waited, and for ties that only a trigger breaks.
        is_tied = np.zeros(len(run), bool)
        is_tied[1:] = np.logical_and.reduce([c[1:] == c[:-1] for c in (run, *columns[:3])])
        moving = np.flatnonzero(np.isin(run, run[is_tied | (counted_at > timeline.known_at)]))
        order = np.arange(len(run))
        keys = is_attributed, events.trigger, np.cumsum(~is_tied), counted_at, run
        order[moving] = moving[np.lexsort([key[moving] for key in keys])]
        order = order[counted_at[order] >= since]
        return events.take(order[np.argsort(events.user[order], kind="stable")])

    @classmethod
    def joined(cls, parts: Sequence["CountedEvents"]) -> "CountedEvents":
        """Each part was counted after the one before."""
        return _joined(parts)[0]

    @property
    def size(self) -> int:
        return len(self.user)

    def take(self, rows: Array | slice) -> "CountedEvents":
        return CountedEvents(*(column[rows] for column in self))

    def of_users(self, keys: Array) -> "CountedEvents":
        """`keys` are sorted and distinct. Of a mapped file, this reads little more than their rows."""
        starts, stops = (np.searchsorted(self.user, keys, side) for side in ("left", "right"))
        lengths = stops - starts
        return self.take(np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum()))

    def admitting(self, new: "CountedEvents") -> tuple["CountedEvents", Array]:
        """This ledger with the new events that are within their users' limits, and which rows those are."""
        events, order = _joined([self, new]) if self.size else (new, np.arange(new.size))
        is_new, items = order >= self.size, pa.array(events.item).dictionary_encode()
        user, kind, at, item = map(frozen, (events.user, events.kind, events.counted_at, items.indices))
        flags = frozen([events.is_attributed, events.is_return, is_new], bool)
        limits = frozen([MOST_PER_ITEM, MOST_PER_DAY])
        counts, is_attributed, is_return = _within_limits(
            user, kind, at, item, flags, limits, len(items.dictionary)
        )
        return events._replace(is_attributed=is_attributed, is_return=is_return).take(counts), is_new[counts]

    def save(self, location: Location) -> None:
        """Anonymous visitors, who come first, have no limits and cannot be forgotten."""
        named = self.take(slice(int(np.searchsorted(self.user, NO_KEY, "right")), None))
        with location.writing() as stream:
            write_arrays(stream, named._asdict(), {})

    @classmethod
    def load(cls, location: Location) -> "CountedEvents":
        return cls(**read_arrays(location.read_buffer())[0])


def _joined(parts: Sequence[CountedEvents]) -> tuple[CountedEvents, Array]:
    """Also gives each row's place in the parts, laid end to end."""
    events = CountedEvents(*map(np.concatenate, zip(CountedEvents.empty(), *parts, strict=True)))
    order = np.lexsort([events.kind, events.user])
    return events.take(order), order


@compiled
def _within_limits(
    user: Array,
    kind: Array,
    at: Array,
    item: Array,
    flags: Array,
    limits: Array,
    items: int,
) -> tuple[Array, Array, Array]:
    """Which events count, are attributed clicks, and are returns. Those counted before stay as they are.

    The rows of `flags` are `is_attributed`, `is_return` and whether an event is new.
    A click is attributed only beside an impression that counts, or a rate could pass 100%.
    """
    counts, attributed, returns, is_new = (
        np.ones(len(user), np.bool_),
        flags[0].copy(),
        flags[1].copy(),
        flags[2],
    )
    owner, on_item = np.full(items, NO_KEY), np.zeros((items, KINDS), np.int64)
    shown_at = np.zeros(items, np.int64)
    day = on_day = -1
    for row in range(len(user)):
        if user[row] == NO_KEY:  # anonymous rows are many people
            continue
        own_kind, own_item = kind[row], item[row]
        if owner[own_item] != user[row]:
            owner[own_item] = user[row]
            on_item[own_item] = 0
        if at[row] // DAY != day or user[row] != user[row - 1] or own_kind != kind[row - 1]:
            day, on_day = at[row] // DAY, 0
        if is_new[row]:
            counts[row] = on_item[own_item, own_kind] < limits[0, own_kind] and on_day < limits[1, own_kind]
            if own_kind == CLICK:
                returns[row] = on_item[own_item, CLICK] > 0
                was_shown = on_item[own_item, IMPRESSION] > 0 and shown_at[own_item] <= at[row]
                attributed[row] &= was_shown and not returns[row]
        if counts[row]:
            if own_kind == IMPRESSION and not on_item[own_item, IMPRESSION]:
                shown_at[own_item] = at[row]
            on_item[own_item, own_kind] += 1
            on_day += 1
    return counts, attributed, returns

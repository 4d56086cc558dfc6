"""A user's online row: their latest events, as raw ids and times."""

import struct
from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, MutableSequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import orjson

from afterclick.data.schema import EVENT_KINDS
from afterclick.features.activity import CLICK, KEPT, Activity, latest_clicks
from afterclick.features.catalogue import Catalogue
from afterclick.features.compiled import frozen
from afterclick.features.keys import keys_of
from afterclick.features.spec import FeatureSpec

_HEADER = struct.Struct(f"<{len(EVENT_KINDS) + 1}q")  # the totals, and `through`


class Event(NamedTuple):
    kind: str
    item_id: str
    timestamp: int
    known_at: int  # the later of its timestamp and when it was received
    trigger_id: str | None = None


@dataclass(frozen=True)
class History:
    """Parallel columns, one kind of event after another, each in the order they became known.

    It holds as many events of each kind as any feature looks back over, so the row gives the same
    features as the whole log.
    """

    known_at: "array[int]" = field(default_factory=lambda: array("q"))
    timestamps: "array[int]" = field(default_factory=lambda: array("q"))
    item_ids: list[str] = field(default_factory=list)
    trigger_ids: list[str] = field(default_factory=list)  # a click's trigger, else ""
    totals: list[int] = field(default_factory=lambda: [0] * len(EVENT_KINDS))  # by kind, ever
    through: int = 0  # how far into the event log this row has got

    def to_bytes(self) -> bytes:
        """A change to this layout needs a new version in the name of the Feast view."""
        ids = orjson.dumps([self.item_ids, self.trigger_ids])
        return b"".join([_HEADER.pack(*self.totals, self.through), self.known_at, self.timestamps, ids])

    @classmethod
    def from_bytes(cls, content: bytes) -> "History":
        *totals, through = _HEADER.unpack_from(content)
        first, width = _HEADER.size, 8 * sum(map(min, totals, KEPT))
        known_at = array("q", content[first : first + width])
        timestamps = array("q", content[first + width : first + 2 * width])
        item_ids, trigger_ids = orjson.loads(content[first + 2 * width :])
        return cls(known_at, timestamps, item_ids, trigger_ids, totals, through)

    @property
    def starts(self) -> list[int]:
        """Where each kind begins in the columns, and where the last ends."""
        return [0, *accumulate(map(min, self.totals, KEPT))]

    def events(self, kind: str) -> Iterator[Event]:
        code = EVENT_KINDS.index(kind)
        for i in range(*self.starts[code : code + 2]):
            yield Event(
                kind, self.item_ids[i], self.timestamps[i], self.known_at[i], self.trigger_ids[i] or None
            )

    def adding(self, events: Iterable[Event], through: int) -> "History":
        arrived: list[list[tuple[int, int, str, str]]] = [[] for _ in EVENT_KINDS]
        for kind, item_id, timestamp, known_at, trigger_id in events:
            paired = trigger_id if trigger_id and kind == "click" else ""
            arrived[EVENT_KINDS.index(kind)].append((known_at, timestamp, item_id, paired))
        known, times, items, triggers = (
            self.known_at[:],
            self.timestamps[:],
            self.item_ids[:],
            self.trigger_ids[:],
        )
        columns: list[MutableSequence[Any]] = [known, times, items, triggers]
        starts, totals = self.starts, self.totals[:]
        for code in reversed(range(len(arrived))):  # so that the kinds still to do stay where they are
            if not arrived[code]:
                continue
            start, stop = starts[code : code + 2]
            for event in sorted(arrived[code])[-KEPT[code] :]:
                place = stop
                if stop > start and known[stop - 1] >= event[0]:
                    place = bisect(
                        range(stop), event, start, key=lambda i: (known[i], times[i], items[i], triggers[i])
                    )
                for column, value in zip(columns, event, strict=True):
                    column.insert(place, value)
                stop += 1
            for column in columns:
                del column[start : max(start, stop - KEPT[code])]
            totals[code] += len(arrived[code])
        return History(known, times, items, triggers, totals, through)

    def trigger_at(self, instant: int, spec: FeatureSpec) -> str | None:
        """The trigger of a request that names none."""
        user, when = frozen([0]), frozen([instant])
        starts, times, known_at = frozen(self.starts), frozen(self.timestamps), frozen(self.known_at)
        (click,) = latest_clicks(starts, times, known_at, user, when, spec.trigger_window)
        return self.item_ids[click] if click >= 0 else None

    def activity(self, catalogue: Catalogue, spec: FeatureSpec) -> Activity:
        starts = self.starts
        trigger_keys = np.zeros(len(self.item_ids), np.int64)
        clicks = slice(starts[CLICK], starts[CLICK + 1])
        trigger_keys[clicks] = keys_of(self.trigger_ids[clicks])
        return Activity(
            starts=frozen(starts),
            forgotten=frozen([max(total - kept, 0) for total, kept in zip(self.totals, KEPT, strict=True)]),
            time=frozen(self.timestamps),
            known_at=frozen(self.known_at),
            items=catalogue.describe(keys_of(self.item_ids), spec.attribute),
            triggers=catalogue.describe(trigger_keys, spec.attribute),
        )

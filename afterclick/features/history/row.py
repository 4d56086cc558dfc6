"""A user's online row: their latest events, as raw ids and times."""

import struct
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from afterclick.data.customers import customer_history_id
from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.activity import KEPT, KINDS, PURCHASE, Activity, derived_triggers
from afterclick.features.history.purchases import PURCHASES, latest_purchases, purchases_of
from afterclick.features.keys import NO_KEY, key_of, keys_of, keys_of_encoded
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.spec import FeatureSpec

END_OF_ID = b"\xff"  # which UTF-8 never holds

_FIRST_KINDS = 4  # every stored row has these; it has later ones only up to the last that its user has
_THROUGH_BITS = 56
_HAS_PURCHASES = 1 << 55  # set in `through` if the row ends with `all_purchases` and their size
_HAS_LOGIN = 1 << 54  # set if `login` follows all that
_SIZE, _LOGIN = struct.Struct("<q"), struct.Struct("<4q")


@cache
def _header(kinds: int) -> struct.Struct:
    """`through`, whose top byte counts the later kinds; each kind's total; the size of each kind's ids."""
    return struct.Struct(f"<{1 + 2 * kinds}q")


class HistoryEvent(NamedTuple):
    kind: str
    item_id: str
    timestamp: int
    known_at: int  # the later of its timestamp and when it was received
    trigger_id: str | None = None


class Login(NamedTuple):
    """The last one on a visitor's device."""

    customer: int = NO_KEY  # as `customer_key` gives it
    known_at: int = 0
    since: bytes = (
        b""  # a row of the visitor's later events without a customer, which the next login may take
    )
    parts: bytes = b""  # all their other events, as `history.parts` has them

    def to_bytes(self) -> bytes:
        rows = self.since + self.parts
        padding = bytes(-len(rows) % 8)  # Feast reads all that follows a row's ids as 64-bit numbers
        return rows + padding + _LOGIN.pack(self.customer, self.known_at, len(self.since), len(self.parts))

    @classmethod
    def split_off(cls, content: bytes) -> tuple[bytes, "Login"]:
        """What comes before the login that ends this content, and the login."""
        customer, known_at, since, parts = _LOGIN.unpack(content[-_LOGIN.size :])
        start = len(content) - _LOGIN.size - since - parts - (-(since + parts) % 8)
        middle = start + since
        return content[:start], cls(
            customer, known_at, content[start:middle], content[middle : middle + parts]
        )


_NO_LOGIN = Login()


def customer_key(customer_id: str) -> int:
    return key_of(customer_history_id(customer_id))


@dataclass(frozen=True)
class History:
    """Parallel columns, one kind of event after another, each in the order they became known.

    It holds as many events of each kind as any feature looks back over, so the row gives the same
    features as the whole log.
    """

    known_at: "array[int]" = field(default_factory=lambda: array("q"))
    timestamps: "array[int]" = field(default_factory=lambda: array("q"))
    # By kind: each event's item, then its trigger if it is a click. Adding an event need not decode these.
    ids: list[bytes] = field(default_factory=lambda: [b""] * KINDS)
    totals: list[int] = field(default_factory=lambda: [0] * KINDS)  # by kind, ever
    through: int = 0  # how far into the event log this row has got
    all_purchases: bytes = b""  # as `latest_purchases` gives them, once the columns cannot hold them all
    login: Login = _NO_LOGIN

    def to_bytes(self) -> bytes:
        """A layout that stored rows do not fit needs a new version in the name of the Feast view."""
        kinds = KINDS
        while kinds > _FIRST_KINDS and not self.totals[kinds - 1]:
            kinds -= 1
        first = self.through | (kinds - _FIRST_KINDS) << _THROUGH_BITS
        ending = b""
        if self.all_purchases:
            first, ending = first | _HAS_PURCHASES, self.all_purchases + _SIZE.pack(len(self.all_purchases))
        if self.login.customer:
            first, ending = first | _HAS_LOGIN, ending + self.login.to_bytes()
        header = _header(kinds).pack(first, *self.totals[:kinds], *map(len, self.ids[:kinds]))
        return b"".join([header, *self.ids, self.known_at, self.timestamps, ending])

    @classmethod
    def from_bytes(cls, content: bytes) -> "History":
        kinds = _FIRST_KINDS + content[_THROUGH_BITS // 8]
        first, *counts = _header(kinds).unpack_from(content)
        all_purchases, login = b"", _NO_LOGIN
        if first & _HAS_LOGIN:
            content, login = Login.split_off(content)
        if first & _HAS_PURCHASES:
            start = -_SIZE.size - _SIZE.unpack(content[-_SIZE.size :])[0]
            content, all_purchases = content[:start], content[start : -_SIZE.size]
        edges = list(accumulate(counts[kinds:], initial=_header(kinds).size))
        totals, ids = counts[:kinds], [content[start:stop] for start, stop in pairwise(edges)]
        middle = (edges[-1] + len(content)) // 2
        known_at, timestamps = array("q", content[edges[-1] : middle]), array("q", content[middle:])
        if kinds != KINDS:  # it lacks kinds, or a later release wrote some that we cannot use
            totals, ids = (totals + [0] * KINDS)[:KINDS], (ids + [b""] * KINDS)[:KINDS]
            size = sum(map(min, totals, KEPT))
            del known_at[size:], timestamps[size:]
        return cls(known_at, timestamps, ids, totals, first % _HAS_LOGIN, all_purchases, login)

    @cached_property
    def item_ids(self) -> list[str]:
        return self._decoded[:-1:2]

    @cached_property
    def trigger_ids(self) -> list[str]:
        """A click's trigger, else the empty string."""
        return self._decoded[1::2]

    @cached_property
    def _decoded(self) -> list[str]:
        return list(map(bytes.decode, b"".join(self.ids).split(END_OF_ID)))

    @property
    def starts(self) -> list[int]:
        """Where each kind begins in the columns, and where the last ends."""
        return [0, *accumulate(map(min, self.totals, KEPT))]

    def events(self, kind: str) -> Iterator[HistoryEvent]:
        code = HISTORY_KINDS.index(kind)
        for i in range(*self.starts[code : code + 2]):
            yield HistoryEvent(
                kind, self.item_ids[i], self.timestamps[i], self.known_at[i], self.trigger_ids[i] or None
            )

    def purchases(self) -> Array:
        """Of type PURCHASES. An item may come more than once."""
        own = slice(*self.starts[PURCHASE : PURCHASE + 2])
        latest = purchases_of(keys_of(self.item_ids[own]), self.timestamps[own])
        return np.concatenate([latest, np.frombuffer(self.all_purchases, PURCHASES)])

    def adding(self, events: Iterable[HistoryEvent], through: int) -> "History":
        """Events of a kind that has no history are passed over."""
        arrived: dict[int, list[tuple[int, int, str, str]]] = {}
        for kind, item_id, timestamp, known_at, trigger_id in events:
            if kind not in HISTORY_KINDS:
                continue
            paired = trigger_id if trigger_id and kind == "click" else ""
            arrived.setdefault(HISTORY_KINDS.index(kind), []).append((known_at, timestamp, item_id, paired))
        all_purchases, bought = self.all_purchases, arrived.get(PURCHASE)
        if bought and self.totals[PURCHASE] + len(bought) > KEPT[PURCHASE]:
            _, times, item_ids, _ = zip(*bought, strict=True)
            all_purchases = latest_purchases(self.purchases(), purchases_of(keys_of(item_ids), times))
        row = History(
            self.known_at[:],
            self.timestamps[:],
            self.ids[:],
            self.totals[:],
            through,
            all_purchases,
            self.login,
        )
        for code, new in arrived.items():
            row._merge(code, new)
        return row

    def joining(self, other: "History", login_at: int) -> "History":
        """With a visitor's events. They are known just before the login, so that its request sees them."""
        events = (event for kind in HISTORY_KINDS for event in other.events(kind))
        row = self.adding((e._replace(known_at=max(e.known_at, login_at - 1)) for e in events), self.through)
        totals = [ours + theirs for ours, theirs in zip(self.totals, other.totals, strict=True)]
        has_many = totals[PURCHASE] > KEPT[PURCHASE]
        all_purchases = latest_purchases(self.purchases(), other.purchases()) if has_many else b""
        return replace(row, totals=totals, all_purchases=all_purchases)

    def _merge(self, code: int, new: list[tuple[int, int, str, str]]) -> None:
        """Only for a row that nobody has read yet."""
        start, stop = self.starts[code : code + 2]
        self.totals[code] += len(new)
        if stop > start and min(new)[0] <= self.known_at[stop - 1]:  # rare: they go among the old ones
            old = [name.decode() for name in self.ids[code].split(END_OF_ID)]
            new += zip(
                self.known_at[start:stop], self.timestamps[start:stop], old[:-1:2], old[1::2], strict=True
            )
            dropped = stop - start
        else:
            dropped = min(max(stop - start + len(new) - KEPT[code], 0), stop - start)
        known_at, timestamps, *names = zip(*sorted(new)[-KEPT[code] :], strict=True)
        for column, values in ((self.known_at, known_at), (self.timestamps, timestamps)):
            column[stop:stop] = array("q", values)
            del column[start : start + dropped]
        added = [name.encode() + END_OF_ID for pair in zip(*names, strict=True) for name in pair]
        self.ids[code] = b"".join([self.ids[code].split(END_OF_ID, 2 * dropped)[-1], *added])

    def trigger_at(self, instant: int, spec: FeatureSpec) -> str | None:
        """The trigger of a request that names none."""
        user, when = frozen([0]), frozen([instant])
        starts, times, known_at = frozen(self.starts), frozen(self.timestamps), frozen(self.known_at)
        (event,) = derived_triggers(
            starts, times, known_at, user, when, spec.trigger_window, spec.cart_triggers
        )
        return self.item_ids[event] if event >= 0 else None

    def activity(self, catalogue: Catalogue, spec: FeatureSpec) -> Activity:
        *ids, _ = b"".join(self.ids).split(END_OF_ID)
        described = catalogue.describe(keys_of_encoded(ids[::2] + ids[1::2]), spec.attribute)
        items, triggers = described.split(len(self.timestamps))
        return Activity(
            starts=frozen(self.starts),
            forgotten=frozen([max(total - kept, 0) for total, kept in zip(self.totals, KEPT, strict=True)]),
            time=frozen(self.timestamps),
            known_at=frozen(self.known_at),
            items=items,
            triggers=triggers,
        )

"""Appending to the event log: each event once, attributed by the server, with its rollups."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import IntegrityError

from afterclick.store.attribution import credit_conversions, event_sums
from afterclick.store.bulk import run_with_rows
from afterclick.store.clock import MAX_SKEW, SharedClock
from afterclick.store.database import writing
from afterclick.store.locks import hold_users_until_commit
from afterclick.store.request_ids import RequestSigner, Served
from afterclick.store.requests import calibration_sums, recorded_scores
from afterclick.store.rollups import Rollups
from afterclick.store.watermark import join_writers

# The category of each of these items, or None.
Categories = Callable[[list[str]], Sequence[str | None]]


class Incoming(NamedTuple):
    """An event as the client sent it."""

    event: str
    user_id: str
    item_id: str
    timestamp: int | None = None
    request_id: str | None = None
    event_id: str | None = None
    value: float | None = None
    revenue: float | None = None
    position: int | None = None
    scenario: str | None = None


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    unknown_requests: int  # of the accepted: those whose request id is not one of ours for that user


class _Row(NamedTuple):
    event_id: str | None
    timestamp: int
    received_at: int
    event: str
    user_id: str
    item_id: str
    request_id: str | None
    value: float | None
    revenue: float | None
    position: int | None
    scenario: str | None
    requested_at: int | None
    trigger_id: str | None
    trigger_given: bool


_INSERT = f"INSERT INTO events ({', '.join(_Row._fields)}) VALUES {{rows}}"
_KNOWN = "SELECT event_id FROM events WHERE event_id IS NOT NULL AND event_id IN (VALUES {rows})"
_INSERT_ORDERS = "INSERT INTO orders (user_id, timestamp, value) VALUES {rows}"


class EventLog:
    def __init__(self, engine: Engine, clock: SharedClock, categories: Categories) -> None:
        self._engine = engine
        self._clock = clock
        self._categories = categories
        self._signer = RequestSigner(engine)

    def append(self, *batches: Sequence[Incoming]) -> list[Receipt]:
        """Store all of these batches durably in one commit, or none of them."""
        try:
            return self._append(batches)
        except IntegrityError:
            return self._append(batches)  # another user's event took one of these event ids just now

    def _append(self, batches: Sequence[Sequence[Incoming]]) -> list[Receipt]:
        batch = list(chain.from_iterable(batches))
        claims = {(event.request_id, event.user_id) for event in batch}
        served = {claim: self._signer.verify(claim[0], claim[1]) if claim[0] else None for claim in claims}
        categories = self._categories_of(batch, [request for request in served.values() if request])
        with writing(self._engine) as connection:
            earliest = join_writers(connection)
            hold_users_until_commit(connection, "log", (event.user_id for event in batch))
            seen = _stored_ids(connection, batch)
            accepted = [_unseen(sent, seen) for sent in batches]
            fresh = list(chain.from_iterable(accepted))
            requests = [served[event.request_id, event.user_id] for event in fresh]
            rows = self._stamped(connection, fresh, requests, earliest)
            run_with_rows(connection, _INSERT, rows)
            purchases = [(r.user_id, _ordered_at(r), r.value or 0.0) for r in rows if r.event == "purchase"]
            run_with_rows(connection, _INSERT_ORDERS, purchases)
            _roll_up(connection, rows, requests, categories)
        unknown = {claim for claim, request in served.items() if claim[0] is not None and not request}
        return [
            Receipt(len(new), len(sent) - len(new), sum((e.request_id, e.user_id) in unknown for e in new))
            for sent, new in zip(batches, accepted, strict=True)
        ]

    def _categories_of(
        self, batch: Sequence[Incoming], requests: list[Served]
    ) -> dict[str | None, str | None]:
        triggers = {request.trigger_id for request in requests if request.trigger_id}
        item_ids = list(triggers | {event.item_id for event in batch}) if triggers else []
        return dict(zip(item_ids, self._categories(item_ids), strict=True)) if item_ids else {}

    def _stamped(
        self, connection: Connection, batch: list[Incoming], requests: list[Served | None], earliest: int
    ) -> list[_Row]:
        self._clock.exchange(connection)
        arrivals = self._clock.arrivals([event.timestamp for event in batch], earliest)
        self._clock.exchange(connection)
        # Untimed actions keep the order they were sent in, a microsecond apart, after the impressions.
        actions = ahead = sum(event.timestamp is None and event.event != "impression" for event in batch)
        # So do events from a client whose clock is ahead, in the order of their own times.
        future = {
            e.timestamp for e, now in zip(batch, arrivals, strict=True) if e.timestamp and e.timestamp > now
        }
        later = {timestamp: count for count, timestamp in enumerate(sorted(future, reverse=True))}
        rows = []
        for event, request, received_at in zip(batch, requests, arrivals, strict=True):
            if event.timestamp is not None:
                timestamp = min(event.timestamp, received_at - later.get(event.timestamp, 0))
            elif event.event == "impression":
                timestamp = received_at - actions
            else:
                ahead -= 1
                timestamp = received_at - ahead
            rows.append(_row(event, request, timestamp, received_at))
        return rows


def _row(event: Incoming, request: Served | None, timestamp: int, received_at: int) -> _Row:
    origin = (
        (request.scenario, request.requested_at, request.trigger_id, request.trigger_given)
        if request
        else (event.scenario, None, None, False)
    )
    kind, user_id, item_id, _, request_id, event_id, value, revenue, position, _ = event
    return _Row(
        event_id,
        timestamp,
        received_at,
        kind,
        user_id,
        item_id,
        request_id,
        value,
        revenue,
        position,
        *origin,
    )


def _ordered_at(row: _Row) -> int:
    """On the server's clock unless it was reported late, since reports compare it with times of requests."""
    timestamp = row.received_at if row.received_at - row.timestamp <= MAX_SKEW else row.timestamp
    return max(timestamp, row.requested_at or 0)


def _stored_ids(connection: Connection, batch: Sequence[Incoming]) -> set[str | None]:
    """A retry has the same user, whose lock we hold. The unique index stops any other race."""
    event_ids = [(event.event_id,) for event in batch if event.event_id is not None]
    return {event_id for (event_id,) in run_with_rows(connection, _KNOWN, event_ids)}


def _unseen(batch: Sequence[Incoming], seen: set[str | None]) -> list[Incoming]:
    """Adds their ids to `seen`."""
    fresh = []
    for event in batch:
        if event.event_id is None or event.event_id not in seen:
            seen.add(event.event_id)
            fresh.append(event)
    return fresh


def _roll_up(
    connection: Connection,
    rows: list[_Row],
    requests: list[Served | None],
    categories: dict[str | None, str | None],
) -> None:
    attributed = [(row, request) for row, request in zip(rows, requests, strict=True) if request]
    scores = recorded_scores(connection, {row.request_id or "" for row, _ in attributed})
    rollups = Rollups()
    for row, request in attributed:
        category, trigger_category = categories.get(row.item_id), categories.get(request.trigger_id)
        similar = None if category is None or trigger_category is None else category == trigger_category
        score = scores.get(row.request_id or "", {}).get(row.item_id)
        sums = event_sums(row.event, row.value, row.revenue, similar)
        rollups.add(request, {**sums, **calibration_sums(row.event, score)})
    changed: dict[tuple[str, str], int] = {}
    for row in rows:
        # A recommended click, or a conversion without one of our ids, may complete a pair.
        if row.event in (("cart", "purchase") if row.requested_at is None else ("click",)):
            pair = row.user_id, row.item_id
            changed[pair] = min(row.timestamp, changed.get(pair, row.timestamp))
    credit_conversions(connection, changed, rollups)
    rollups.write(connection)

"""Appending to the event log: each event once, attributed by the server, with its rollups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from afterclick.data.customers import customer_history_id
from afterclick.data.event_kinds import AFTER_CLICK
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import writing
from afterclick.db.locks import hold_users_until_commit
from afterclick.eventlog.attribution import add_orders, credit_conversions, event_sums
from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.ownership import as_stored
from afterclick.eventlog.refunds import add_refunds, settle_refunds
from afterclick.eventlog.repeats import are_repeats
from afterclick.eventlog.request_ids import ANONYMOUS, RequestSigner, Served, may_have_returned
from afterclick.eventlog.requests import calibration_sums, recorded_scores
from afterclick.eventlog.rollups import Rollups
from afterclick.eventlog.shown import newly_counted_clicks
from afterclick.eventlog.watermark import join_writers

# The category of each of these items, or None.
Categories = Callable[[list[str]], Sequence[str | None]]


class Incoming(NamedTuple):
    """An event as the client sent it, with a field for each of HTTP_COLUMNS."""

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
    order_id: str | None = None
    customer_id: str | None = None
    personalise: bool = True


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    unknown_requests: int  # of the accepted: those whose request id is not one of ours for that user
    not_returned: int = 0  # impressions that were dropped, since their request did not return the item


class _Arrival(NamedTuple):
    sent: Incoming
    request: Served | None  # if its request id is one of ours
    timestamp: int  # the sent one may be missing, or ahead of our clock
    received_at: int

    def row(self) -> tuple[object, ...]:
        """The values of _COLUMNS."""
        sent, request, timestamp, received_at = self
        origin = (
            (request.scenario, request.requested_at, request.trigger_id, request.trigger_given)
            if request
            else (sent.scenario, None, None, False)
        )
        return *_values_as_sent(sent), timestamp, received_at, *origin


_AS_SENT = [name for name in Incoming._fields if name not in ("timestamp", "scenario", "personalise")]
_values_as_sent = attrgetter(*_AS_SENT)
_COLUMNS = (*_AS_SENT, "timestamp", "received_at", "scenario", "requested_at", "trigger_id", "trigger_given")
_INSERT = f"INSERT INTO events ({', '.join(_COLUMNS)}) VALUES {{rows}} RETURNING id"


class EventLog:
    def __init__(self, engine: Engine, clock: SharedClock, categories: Categories) -> None:
        self._engine = engine
        self._clock = clock
        self._categories = categories
        self._signer = RequestSigner(engine)

    def append(self, *batches: Sequence[Incoming]) -> list[Receipt]:
        """Store all of these batches durably in one commit, or none of them."""
        batch, requests = self._attributed(list(chain.from_iterable(batches)))
        served = {(e.request_id, e.user_id): request for e, request in zip(batch, requests, strict=True)}
        categories = self._categories_of(batch, [request for request in served.values() if request])
        invented = _invented(batch, requests)
        with writing(self._engine) as connection:
            earliest = join_writers(connection)
            hold_users_until_commit(connection, "log", _locks(batch))
            repeats = are_repeats(connection, batch, requests)
            is_new = [not (repeat or n in invented) for n, repeat in enumerate(repeats)]
            new = self._stamped(
                connection, list(compress(batch, is_new)), list(compress(requests, is_new)), earliest
            )
            ids = {row_id for (row_id,) in run_with_rows(connection, _INSERT, [event.row() for event in new])}
            clicks = newly_counted_clicks(connection, ids) if any(requests) else []
            _roll_up(connection, new, ids, clicks, served, categories)

        def outcome(number: int) -> str:
            if not is_new[number]:
                return "invented" if number in invented else "repeat"
            return "unknown" if batch[number].request_id and not requests[number] else "known"

        outcomes = map(outcome, range(len(batch)))
        tallies = [Counter(islice(outcomes, len(events))) for events in batches]
        return [Receipt(n["known"] + n["unknown"], n["repeat"], n["unknown"], n["invented"]) for n in tallies]

    def _attributed(self, sent: list[Incoming]) -> tuple[list[Incoming], list[Served | None]]:
        """The events as they are to be stored, and the request of each that has one of our ids."""
        claims = {(event.request_id, event.user_id) for event in sent}
        served = {claim: self._signer.verify(claim[0], claim[1]) if claim[0] else None for claim in claims}
        stored = [as_stored(event, served[event.request_id, event.user_id], self._signer) for event in sent]
        return [event for event, _ in stored], [request for _, request in stored]

    def _categories_of(
        self, batch: Sequence[Incoming], requests: list[Served]
    ) -> dict[str | None, str | None]:
        triggers = {request.trigger_id for request in requests if request.trigger_id}
        item_ids = list(triggers | {event.item_id for event in batch}) if triggers else []
        return dict(zip(item_ids, self._categories(item_ids), strict=True)) if item_ids else {}

    def _stamped(
        self, connection: Connection, batch: list[Incoming], requests: list[Served | None], earliest: int
    ) -> list[_Arrival]:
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
        stamped = []
        for event, request, received_at in zip(batch, requests, arrivals, strict=True):
            if event.timestamp is not None:
                timestamp = min(event.timestamp, received_at - later.get(event.timestamp, 0))
            elif event.event == "impression":
                timestamp = received_at - actions
            else:
                ahead -= 1
                timestamp = received_at - ahead
            stamped.append(_Arrival(event, request, timestamp, received_at))
        return stamped


def _locks(batch: Sequence[Incoming]) -> Iterator[str]:
    """A customer's events get their ids in order, as a user's do. A refund must not cross its purchase."""
    for event in batch:
        yield event.user_id
        if event.customer_id:
            yield customer_history_id(event.customer_id)
        if event.order_id:
            yield event.order_id


def _invented(batch: Sequence[Incoming], requests: Sequence[Served | None]) -> set[int]:
    """The places of the impressions of items that their request did not return."""
    shown: dict[str, list[int]] = defaultdict(list)
    for number, event in enumerate(batch):
        if event.event == "impression" and event.request_id and requests[number]:
            shown[event.request_id].append(number)
    invented = set[int]()
    for request_id, numbers in shown.items():
        returned = may_have_returned(request_id, [batch[number].item_id for number in numbers])
        invented.update(number for number, is_real in zip(numbers, returned, strict=True) if not is_real)
    return invented


def _roll_up(
    connection: Connection,
    new: list[_Arrival],
    ids: set[int],
    clicks: list[Any],
    served: Mapping[tuple[str | None, str], Served | None],
    categories: dict[str | None, str | None],
) -> None:
    """`ids` are those of the new events. `clicks` are the stored ones that now have their impression."""
    ours = [each.sent for each in new if each.request and each.sent.event != "click"] + clicks
    scores = recorded_scores(connection, {row.request_id or "" for row in ours})
    rollups = Rollups()
    for row in ours:
        request = served[row.request_id, row.user_id]
        assert request
        category, trigger_category = categories.get(row.item_id), categories.get(request.trigger_id)
        similar = None if category is None or trigger_category is None else category == trigger_category
        score = scores.get(row.request_id or "", {}).get(row.item_id)
        sums = event_sums(row.event, row.value, row.revenue, similar)
        rollups.add(request, {**sums, **calibration_sums(row.event, score)})

    actions = [each for each in new if each.sent.event in AFTER_CLICK]
    payments = [each.sent for each in new if each.sent.event in ("purchase", "refund")]
    if any(sent.event == "purchase" for sent in payments):
        add_orders(connection, ids)
    if any(sent.event == "refund" for sent in payments):
        add_refunds(connection, ids)
    # A recommended click, or a later action without one of our ids, may complete a pair.
    halves = [(click.user_id, click.item_id, click.timestamp) for click in clicks]
    halves += [(each.sent.user_id, each.sent.item_id, each.timestamp) for each in actions if not each.request]
    changed: dict[tuple[str, str], int] = {}
    for user_id, item_id, timestamp in halves:
        if user_id != ANONYMOUS:
            changed[user_id, item_id] = min(timestamp, changed.get((user_id, item_id), timestamp))
    credit_conversions(connection, changed, rollups)
    settle_refunds(connection, {(s.user_id, s.order_id, s.customer_id) for s in payments}, rollups)
    rollups.write(connection)

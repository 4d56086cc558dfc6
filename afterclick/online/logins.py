"""What logged events do to online rows, by the rule in `data.customers`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow.compute as pc
from sqlalchemy import Connection, Engine, delete

from afterclick.data.customers import LOGIN
from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import writing
from afterclick.eventlog.tables import joined_histories
from afterclick.features.history.row import History, HistoryEvent, Login, customer_key
from afterclick.features.keys import NO_KEY

IS_LOGIN = (pc.field("event") != "refund") & pc.field("customer_id").is_valid()

_SAVE = """
    INSERT INTO joined_histories (event, customer_id, received_at, history) VALUES {rows}
    ON CONFLICT DO NOTHING"""
_LOAD = "SELECT event, history FROM joined_histories WHERE event IN (VALUES {rows})"


class Logged(NamedTuple):
    """Columns of the table `events`."""

    id: int
    user_id: str
    customer_id: str | None
    event: str
    item_id: str
    timestamp: int
    received_at: int
    trigger_id: str | None


def is_logged_in(device: History, customer_id: str) -> bool:
    """Whether a login by this customer would change nothing."""
    return device.login.customer == customer_key(customer_id) and not device.login.since


def visitor_row(row: History, events: Sequence[Logged]) -> tuple[History, dict[Logged, History]]:
    """The row after these events, and the history that each login among them takes to its customer."""
    whole, login = _adding(row, events), row.login
    if not login.customer and not any(event.customer_id for event in events):
        return whole, {}
    unclaimed = (History.from_bytes(login.since) if login.since else History()) if login.customer else row
    joined, waiting = {}, list[Logged]()
    for event in sorted(events, key=lambda e: (e.received_at, e.timestamp, e.customer_id or "")):
        if event.received_at < login.known_at or event.event not in (*HISTORY_KINDS, LOGIN):
            continue
        if not event.customer_id:
            waiting.append(event)
        elif waiting or any(unclaimed.totals) or login.customer != customer_key(event.customer_id):
            before, unclaimed = _cut(_adding(unclaimed, waiting), event.received_at)
            last, login, waiting = login, Login(customer_key(event.customer_id), event.received_at), []
            if any(before.totals) and last.customer in (NO_KEY, login.customer):
                joined[event] = before
    unclaimed = _adding(unclaimed, waiting)
    since = unclaimed.to_bytes() if any(unclaimed.totals) else b""
    return replace(whole, login=login._replace(since=since)), joined


def customer_row(row: History, events: Sequence[Logged], joined: Mapping[int, History]) -> History:
    """`joined` is by the id of the login."""
    row = _adding(row, events)
    for event in events:
        if event.id in joined:
            row = row.joining(joined[event.id], event.received_at)
    return row


def save_joined(engine: Engine, joined: Mapping[Logged, History]) -> None:
    if joined:
        rows = [(e.id, e.customer_id, e.received_at, row.to_bytes()) for e, row in joined.items()]
        with writing(engine) as connection:
            run_with_rows(connection, _SAVE, rows)


def load_joined(connection: Connection, events: Sequence[Logged]) -> dict[int, History]:
    rows = run_with_rows(connection, _LOAD, [(event.id,) for event in events])
    return {event_id: History.from_bytes(bytes(content)) for event_id, content in rows}


def drop_joined(connection: Connection, before: int) -> None:
    connection.execute(delete(joined_histories).where(joined_histories.c.received_at < before))


def _adding(row: History, events: Sequence[Logged]) -> History:
    return row.adding((HistoryEvent(*event[3:]) for event in events), row.through)


def _cut(row: History, instant: int) -> tuple[History, History]:
    """What was known by then, and what later. A row may hold events from after a login that it now gets."""
    if max(row.known_at, default=0) <= instant:
        return row, History()
    events = [event for kind in HISTORY_KINDS for event in row.events(kind)]
    return (
        History().adding((event for event in events if event.known_at <= instant), 0),
        History().adding((event for event in events if event.known_at > instant), 0),
    )

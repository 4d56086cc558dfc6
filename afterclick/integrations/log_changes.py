"""What the event log has gained between two positions, whether it is in the database or the archive by now.

Hold ARCHIVE_LOCK throughout, so that no row moves or is forgotten meanwhile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine, Select, select

from afterclick.db.arrow import schema_of, to_arrow
from afterclick.eventlog.archive import archive_location, read_archived
from afterclick.eventlog.forgotten import FORGETTINGS
from afterclick.eventlog.rounds import ARCHIVED_ROUND, close_round
from afterclick.eventlog.tables import events, orders, requests
from afterclick.eventlog.watermark import ARCHIVED, last_settled_id
from afterclick.settings import Settings

EVENTS_AT_ONCE = 50_000
REQUESTS_AT_ONCE = 10_000  # each lists up to 200 items

_REFUNDS = select(orders.c.event.label("id"), orders.c.refunded).where(orders.c.event.is_not(None))
NO_EVENTS, NO_REFUNDS, NO_REQUESTS = (
    schema_of(query).empty_table() for query in (select(events), _REFUNDS, select(requests))
)


class Position(NamedTuple):
    """The default is before everything."""

    event_id: int = 0
    round: int = -1
    archived: int = 0  # events received before this instant were in the archive, where they do not change
    forgettings: int = -1


def current_position(engine: Engine) -> Position:
    # In this order, a credit given with its event is never taken for a later change.
    event_id, ended = last_settled_id(engine), close_round(engine)
    with engine.connect() as connection:
        return Position(event_id, ended, ARCHIVED.get(connection), FORGETTINGS.get(connection))


class LogChanges:
    def __init__(self, engine: Engine, settings: Settings, after: Position) -> None:
        self._engine, self._settings, self._after = engine, settings, after
        self._now = current_position(engine)
        self._last_id = max(after.event_id, self._now.event_id)

    @property
    def position(self) -> Position:
        """Once `events` has been read: the archive may hold later ids than the database does."""
        return self._now._replace(event_id=self._last_id)

    def events(self) -> Iterator[pa.Table]:
        first = self._after.event_id + 1
        for table in self._archived_events(pc.field("id") >= first):
            self._last_id = max(self._last_id, pc.max(table["id"]).as_py())
            yield table
        query = select(events).where(events.c.id.between(first, self._now.event_id)).order_by(events.c.id)
        yield from self._stored(query, EVENTS_AT_ONCE)

    def recredited(self) -> Iterator[pa.Table]:
        """The earlier events that count for another request now, since a click came late."""
        last_id, first, last = self._after.event_id, self._after.round + 1, self._now.round
        if last_id:
            moved = pc.field("changed_round") >= first
            yield from self._archived_events(moved & (pc.field("id") <= last_id))
            # On the bare id, the database might walk all earlier events.
            query = select(events).where(
                events.c.changed_round.between(first, last), events.c.id + 0 <= last_id
            )
            yield from self._stored(query, EVENTS_AT_ONCE)

    def refunds(self) -> Iterator[pa.Table]:
        """The id of each purchase of which more has been refunded, and how much that is in all."""
        changed = orders.c.changed_round.between(self._after.round + 1, self._now.round)
        return self._stored(_REFUNDS.where(changed), EVENTS_AT_ONCE)

    def requests(self) -> Iterator[pa.Table]:
        first = self._after.round + 1
        with self._engine.connect() as connection:
            is_behind = ARCHIVED_ROUND.get(connection) >= first
        for file in archive_location(self._settings, requests.name).children() if is_behind else ():
            # In today's columns, of which an older file may lack some.
            table = pa.concat_tables([NO_REQUESTS, file.read_parquet()], promote_options="default")
            table = self._only_archived(
                table.filter(pc.greater_equal(table["stored_round"].fill_null(0), first))
            )
            for start in range(0, len(table), REQUESTS_AT_ONCE):
                yield table.slice(start, REQUESTS_AT_ONCE)
        query = select(requests).where(requests.c.stored_round.between(first, self._now.round))
        yield from self._stored(query, REQUESTS_AT_ONCE)

    def _only_archived(self, table: pa.Table) -> pa.Table:
        """Retention may have died between writing a file and deleting its rows."""
        if not len(table):
            return table
        times = pc.min_max(table["requested_at"]).as_py()
        query = select(requests.c.request_id).where(
            requests.c.requested_at.between(times["min"], times["max"])
        )
        with self._engine.connect() as connection:
            stored = pa.array(connection.scalars(query).all(), pa.string())
        return table.filter(~pc.field("request_id").isin(stored))

    def _archived_events(self, wanted: pc.Expression) -> Iterator[pa.Table]:
        tables = read_archived(self._settings, self._after.archived, self._now.archived)
        return filter(len, (table.filter(wanted) for table in tables))

    def _stored(self, query: Select[Any], at_once: int) -> Iterator[pa.Table]:
        with self._engine.connect() as connection:
            for rows in connection.execute(query.execution_options(yield_per=at_once)).partitions():
                yield to_arrow(query, rows)

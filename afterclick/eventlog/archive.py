"""The log beyond the database: retention moves old rows to Parquet, and readers see both as one log."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Column, Connection, Engine, Select, delete, func, select

from afterclick.clock import DAY, micros
from afterclick.config.attribution import AttributionConfig
from afterclick.db.arrow import schema_of, to_arrow
from afterclick.db.database import reading, writing
from afterclick.db.locks import holding
from afterclick.db.variables import Variable
from afterclick.errors import AfterclickError
from afterclick.eventlog.repeats import digests_of, remember
from afterclick.eventlog.rounds import ARCHIVED_ROUND
from afterclick.eventlog.tables import events, requests, waiting_refunds
from afterclick.eventlog.watermark import ARCHIVED, advance_watermark
from afterclick.settings import Settings
from afterclick.storage import Location

ARCHIVE_LOCK = "archive"
RETENTION = Variable("retention", micros(AttributionConfig().retention))
CHUNK = 50_000  # rows in one file, and in one transaction

# Whether the database has the digests of all archived events. The first release kept none.
_REMEMBERED = Variable("archive_remembered", False)
_FORMAT = {b"afterclick.format": b"1"}
_EVENTS = select(events, requests.c.context).outerjoin_from(
    events, requests, (events.c.request_id == requests.c.request_id) & events.c.requested_at.is_not(None)
)
_NO_EVENTS = schema_of(_EVENTS).empty_table()


def archive_location(settings: Settings, table: str) -> Location:
    """Each file in it is named after the time of its first row."""
    return Location(settings.storage_url) / "archive" / table


def read_events(engine: Engine, settings: Settings, since: int, until: int) -> Iterator[pa.Table]:
    """The events received in [since, until), in that order, each with its request's context."""
    with reading(engine) as connection:
        yield from read_archived(settings, since, min(until, ARCHIVED.get(connection)))
        received_at = events.c.received_at
        query = _EVENTS.where(received_at >= since, received_at < until).order_by(received_at, events.c.id)
        for rows in connection.execute(query.execution_options(yield_per=CHUNK)).partitions():
            yield to_arrow(query, rows)


def read_archived(settings: Settings, since: int, until: int) -> Iterator[pa.Table]:
    if since >= until:
        return
    files = archive_location(settings, events.name).children()
    starts = [_start(file) for file in files]
    for file, start, end in zip(files, starts, [*starts[1:], until], strict=False):
        if start < until and end > since:
            table = file.read_parquet()
            if (table.schema.metadata or {}).get(b"afterclick.format") != _FORMAT[b"afterclick.format"]:
                raise AfterclickError(
                    f"The archived events in {file.name} are in a format that is not known."
                )
            in_time = (pc.field("received_at") >= since) & (pc.field("received_at") < until)
            # In today's columns, of which an older file may lack some.
            yield pa.concat_tables([_NO_EVENTS, table.filter(in_time)], promote_options="default")


def apply_retention(engine: Engine, settings: Settings, now: int) -> int:
    """Move what is older than the retention to the archive. Returns how many events that was."""
    with holding(engine, ARCHIVE_LOCK, wait=False) as held:
        if not held:
            return 0
        with engine.connect() as connection:
            cutoff, archived = now - RETENTION.get(connection), ARCHIVED.get(connection)
        for file in archive_location(settings, events.name).children():
            if _start(file) >= archived:
                file.delete()  # an attempt died after writing it, so its rows are still in the database
        _remember_archive(engine, settings, archived)
        moved = _archive(engine, settings, _EVENTS, events.c.received_at, advance_watermark(engine, cutoff))
        # Records stay a day longer, for the context of events that followed them.
        _archive(engine, settings, select(requests), requests.c.requested_at, cutoff - DAY)
        return moved


def _remember_archive(engine: Engine, settings: Settings, until: int) -> None:
    with engine.connect() as connection:
        if _REMEMBERED.get(connection):
            return
    for digests in map(digests_of, read_archived(settings, 0, until)):
        with writing(engine) as connection:
            remember(connection, digests)
    with writing(engine) as connection:
        _REMEMBERED.set(connection, True)


def _archive(engine: Engine, settings: Settings, query: Select[Any], time: Column[int], cutoff: int) -> int:
    moved = 0
    while True:
        with engine.connect() as connection:
            first = connection.scalar(select(func.min(time)))
            if first is None or first >= cutoff:
                return moved
            end = _end_of_chunk(connection, time, first, cutoff)
            rows = connection.execute(query.where(time < end).order_by(time, *time.table.primary_key)).all()
        file = archive_location(settings, time.table.name) / f"{first:020d}.parquet"
        table = to_arrow(query, rows)
        file.write_parquet(table.replace_schema_metadata(_FORMAT))
        digests = digests_of(table) if time.table is events else []
        with writing(engine) as connection:
            connection.execute(delete(time.table).where(time < end))
            if time.table is events:
                remember(connection, digests)
                is_stored = select(events).where(events.c.id == waiting_refunds.c.event).exists()
                connection.execute(delete(waiting_refunds).where(~is_stored))
                ARCHIVED.set(connection, rows[-1].received_at + 1)
            else:
                latest = max(row.stored_round for row in rows)
                ARCHIVED_ROUND.set(connection, max(latest, ARCHIVED_ROUND.get(connection)))
        moved += len(rows)


def _start(file: Location) -> int:
    return int(file.name.removesuffix(".parquet"))


def _end_of_chunk(connection: Connection, time: Column[int], first: int, cutoff: int) -> int:
    beyond = connection.scalar(select(time).order_by(time).offset(CHUNK).limit(1))
    return cutoff if beyond is None else min(cutoff, max(beyond, first + 1))

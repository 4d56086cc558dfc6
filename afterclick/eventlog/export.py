"""The server's log in the columns that training reads."""

from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import BigInteger, Engine, func, literal, select

from afterclick.clock import DAY
from afterclick.data.columns import HTTP_COLUMNS
from afterclick.data.schema import EVENTS
from afterclick.eventlog.archive import archive_location, read_events
from afterclick.eventlog.tables import events
from afterclick.eventlog.watermark import advance_watermark
from afterclick.settings import Settings
from afterclick.storage import Location


def export_events(
    engine: Engine, settings: Settings, out: Location, context_columns: Sequence[str] = (), since: int = 0
) -> int | None:
    """Write the events received from `since` on, archived ones too, to a folder of Parquet files.

    Returns the instant before which they were received; no later event will get an earlier receipt.
    Returns None, and writes nothing, if there are no events.
    """
    received_before = advance_watermark(engine)
    chunks = (chunk for chunk in read_events(engine, settings, since, received_before) if chunk.num_rows)
    number = 0
    for number, chunk in enumerate(chunks, start=1):
        (out / f"{number:06d}.parquet").write_parquet(_for_training(chunk, context_columns))
    return received_before if number else None


def daily_events(engine: Engine, settings: Settings) -> Iterator[tuple[int, int]]:
    """Days and the events received on them, newest first. The archive is read only as far as is asked."""
    day = events.c.received_at // literal(DAY, BigInteger, literal_execute=True)
    with engine.connect() as connection:
        recent = connection.execute(select(day, func.count()).group_by(day).order_by(day.desc())).all()
    yield from ((day, count) for day, count in recent)
    for file in reversed(archive_location(settings, events.name).children()):
        received_at = file.read_parquet(["received_at"])["received_at"].to_numpy()
        days, counts = np.unique(received_at // DAY, return_counts=True)
        yield from zip(days[::-1].tolist(), counts[::-1].tolist(), strict=True)


def as_log_events(stored: pa.Table) -> pa.Table:
    events = stored.select(EVENTS.names).cast(EVENTS)
    for name in ("user_id", "item_id"):
        events = events.set_column(EVENTS.get_field_index(name), name, null_if_empty(events[name]))
    return events


def _for_training(stored: pa.Table, context_columns: Sequence[str]) -> pa.Table:
    # A derived trigger is left out: the features derive it again, by the definitions of the new model.
    given = pc.if_else(stored["trigger_given"], stored["trigger_id"], None)
    table = as_log_events(stored).set_column(EVENTS.get_field_index("trigger_id"), "trigger_id", given)
    for name in HTTP_COLUMNS:
        if name not in EVENTS.names:
            table = table.append_column(name, stored[name])
    names = [name for name in context_columns if name not in table.column_names]
    contexts = [orjson.loads(text or "{}") for text in stored["context"].to_pylist()] if names else []
    for name in names:
        table = table.append_column(name, pa.array([context.get(name) for context in contexts], pa.string()))
    return table


def null_if_empty(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """The database has the empty string for no user and for no item."""
    return pc.if_else(pc.equal(ids, ""), None, ids)

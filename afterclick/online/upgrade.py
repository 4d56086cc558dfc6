"""A ledger for aggregates of the first release, which kept none and counted every event."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine

from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.eventlog.archive import read_events
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.history.activity import CLICK
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.keys import column_keys
from afterclick.online.recovery import read_base_snapshot
from afterclick.settings import Settings

_COLUMNS = ["user_id", "event", "item_id", "timestamp", "received_at", "trigger_id", "is_attributed"]
_SEGMENT = 1_000_000


def reconstructed_ledger(engine: Engine, settings: Settings, until: int) -> Iterator[CountedEvents]:
    """The server's events, after those from files, of which stored histories hold each user's latest."""
    logged = filter(len, read_events(engine, settings, 0, until))
    first = next(logged, None)
    log_start = until if first is None else first["received_at"][0].as_py()
    from_files = (
        [(user_id, *event) for user_id, row in rows.items() for event in _events(row, log_start)]
        for _, rows in read_base_snapshot(engine, settings)
    )
    tables = chain(
        (pa.table(list(zip(*events, strict=True)), _COLUMNS) for events in from_files if events),
        (
            t.append_column("is_attributed", t["request_id"].is_valid())
            for t in chain([first] if first else [], logged)
        ),
    )
    waiting: list[CountedEvents] = []
    for table in tables:
        waiting.append(_as_counted(table))
        if sum(part.size for part in waiting) >= _SEGMENT:
            yield CountedEvents.joined(waiting)
            waiting = []
    yield CountedEvents.joined(waiting)


def _events(history: History, before: int) -> Iterator[tuple[object, ...]]:
    """A row does not say which clicks had an impression, so those on an item that it shows are taken to."""
    events: list[HistoryEvent] = [
        e for kind in HISTORY_KINDS for e in history.events(kind) if e.known_at < before
    ]
    shown = {event.item_id for event in events if event.kind == "impression"}
    return ((*event, event.item_id in shown) for event in events)


def _as_counted(events: pa.Table) -> CountedEvents:
    events = events.select(_COLUMNS).sort_by(
        [(n, "ascending") for n in ("received_at", "timestamp", "item_id")]
    )
    user, item, trigger = (column_keys(events[name]) for name in ("user_id", "item_id", "trigger_id"))
    kind = pc.index_in(events["event"], pa.array(HISTORY_KINDS)).to_numpy().astype(np.int8)
    counted_at, time = (events[name].to_numpy() for name in ("received_at", "timestamp"))
    is_attributed = (kind == CLICK) & events["is_attributed"].to_numpy()
    return CountedEvents(
        user, kind, counted_at, time, item, trigger, is_attributed, np.zeros_like(is_attributed)
    )

"""The point before which the event log is complete.

Writers share a lock, and stamp their events while they hold it. Whoever takes it alone therefore sees
every event stamped so far, and can forbid earlier stamps from then on, whatever a replica's clock says.
"""

from sqlalchemy import Connection, Engine, func, select

from afterclick.db.database import writing
from afterclick.db.locks import hold_until_commit
from afterclick.db.variables import Variable
from afterclick.eventlog.tables import events

LOG_LOCK = "log"
WATERMARK = Variable("sealed", 0)  # no event will be received before this instant any more
ARCHIVED = Variable("archived", 0)  # events received before this instant are in the archive instead


def join_writers(connection: Connection) -> int:
    """Hold the log open until this transaction ends. Returns the earliest receipt time it may use."""
    hold_until_commit(connection, LOG_LOCK, shared=True)
    return WATERMARK.get(connection)


def advance_watermark(engine: Engine, instant: int | None = None) -> int:
    """Make final the events received before an instant, by default all so far. Returns that instant."""
    with writing(engine, lock=LOG_LOCK) as connection:
        instant = end_of_log(connection) if instant is None else instant
        if instant > WATERMARK.get(connection):
            WATERMARK.set(connection, instant)
    return instant


def end_of_log(connection: Connection) -> int:
    """An instant just after the last receipt; 0 if there has never been an event."""
    last = connection.scalar(select(func.max(events.c.received_at)))
    return ARCHIVED.get(connection) if last is None else int(last) + 1


def last_settled_id(engine: Engine) -> int:
    """An id up to which every event is committed. PostgreSQL hands out ids before it commits them."""
    with writing(engine, lock=LOG_LOCK) as connection:
        return connection.scalar(select(func.max(events.c.id))) or 0

"""Rounds order the changes to the log that have no serial number: request records, credits and refunds.

A writer stamps its change with the current round while it holds the log open. So once a round has been
closed, every change that bears its number is committed.
"""

from sqlalchemy import Connection, Engine

from afterclick.db.database import writing
from afterclick.db.locks import hold_until_commit
from afterclick.db.variables import Variable
from afterclick.eventlog.watermark import LOG_LOCK

ROUND = Variable("round", 0)
ARCHIVED_ROUND = Variable("archived_round", 0)  # the latest of any request record in the archive


def current_round(connection: Connection) -> int:
    """Within `writing`. The round stays open until this transaction ends."""
    hold_until_commit(connection, LOG_LOCK, shared=True)
    return ROUND.get(connection)


def close_round(engine: Engine) -> int:
    """Returns the number of the round that has ended."""
    with writing(engine, lock=LOG_LOCK) as connection:
        ended = ROUND.get(connection)
        ROUND.set(connection, ended + 1)
    return ended

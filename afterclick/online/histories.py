"""The one writer of users' online rows, which it derives from the event log.

A row records the id of the last event in it. So bringing it up to date is safe to repeat, and whoever
does so next also adds whatever an earlier writer died before adding.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Engine

from afterclick.db.bulk import run_with_rows
from afterclick.db.locks import holding_users
from afterclick.features.history.row import History, HistoryEvent
from afterclick.online.store import OnlineHistories
from afterclick.settings import Settings

USERS_PER_BATCH = 500  # a long job locks this many at a time, so that live events get their turn

_EVENTS_AFTER = """
    WITH seen (user_id, through) AS (VALUES {rows})
    SELECT events.user_id, id, event, item_id, timestamp, received_at, trigger_id FROM seen CROSS JOIN events
    WHERE events.user_id = seen.user_id AND id > through"""


class HistoryWriter:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self.store = OnlineHistories(settings)

    def update(self, user_ids: Collection[str]) -> dict[str, History]:
        """Add the logged events that these users' rows lack, and return the rows."""
        with holding_users(self._engine, "history", user_ids) as connection:
            rows = self._read(user_ids)
            missing = _events_after(connection, {user_id: row.through for user_id, row in rows.items()})
            changed = {user_id: _adding(rows[user_id], logged) for user_id, logged in missing.items()}
            self._write(changed)
        return rows | changed

    def reset(self, bases: Mapping[str, History], since: int) -> int:
        """Make each row its base, plus the user's events received since. Returns how many rows changed."""
        with holding_users(self._engine, "history", bases) as connection:
            logged = _events_after(connection, dict.fromkeys(bases, 0))
            rows = {**bases, **{user: _adding(bases[user], events, since) for user, events in logged.items()}}
            changed = {
                user: rows[user] for user, current in self._read(bases).items() if rows[user] != current
            }
            self._write(changed)
        return len(changed)

    def add_archived(self, events: Mapping[str, Sequence[HistoryEvent]]) -> None:
        """Add events that have left the database. Unlike the other changes, this must not be repeated."""
        with holding_users(self._engine, "history", events):
            rows = self._read(events)
            self._write({user_id: row.adding(events[user_id], row.through) for user_id, row in rows.items()})

    def delete(self, user_id: str) -> None:
        with holding_users(self._engine, "history", [user_id]):
            self.store.delete(user_id)

    def _read(self, user_ids: Iterable[str]) -> dict[str, History]:
        wanted = list(user_ids)
        return dict(zip(wanted, self.store.read(wanted), strict=True)) if wanted else {}

    def _write(self, rows: dict[str, History]) -> None:
        if rows:
            self.store.write(rows)


def in_batches(user_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (user_ids[start : start + USERS_PER_BATCH] for start in range(0, len(user_ids), USERS_PER_BATCH))


def _events_after(connection: Connection, through: Mapping[str, int]) -> dict[str, list[Any]]:
    by_user = defaultdict(list)
    for row in run_with_rows(connection, _EVENTS_AFTER, list(through.items())):
        by_user[row[0]].append(row)
    return by_user


def _adding(history: History, rows: list[Any], since: int = 0) -> History:
    events = (HistoryEvent(*row[2:]) for row in rows)
    return history.adding((e for e in events if e.known_at >= since), through=max(row[1] for row in rows))

"""Keeping every online row whole, whatever was lost: a writer, some minutes of Redis, or all of it.

A row is its base, from the last data set that had the user, plus their events since. A copy of the bases is
kept in storage. The online store holds a marker of its own progress, so it loses that when it loses rows.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TypedDict

import pyarrow as pa
from sqlalchemy import Engine, func, select

from afterclick.data.log import LogSummary
from afterclick.errors import AfterclickError
from afterclick.feature_repo.layout import USER_HISTORY
from afterclick.features.history import Event, History
from afterclick.features.online import OnlineHistories
from afterclick.online.histories import HistoryWriter, in_batches
from afterclick.progress import Progress, silent
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.store.archive import ARCHIVE_LOCK, read_archived
from afterclick.store.database import writing
from afterclick.store.forgotten import forgotten_after, user_digest
from afterclick.store.locks import holding
from afterclick.store.tables import events
from afterclick.store.variables import Variable
from afterclick.store.watermark import ARCHIVED, last_settled_id

HISTORIES_LOCK = "histories"

Rows = dict[str, History]


class Bases(TypedDict):
    name: str
    since: int  # they hold the events known before this instant


_BASES = Variable("history_bases", Bases(name="none", since=0))
_WHOLE = "\0whole"  # a marker that outlasts a change of bases, so readers need not ask which are current


def bases_location(settings: Settings) -> Location:
    return Location(settings.storage_url) / "online" / "histories"


def stored_bases(engine: Engine, settings: Settings) -> Iterator[tuple[int, Rows]]:
    """The copy of the current bases in batches, each with the instant before which it holds events."""
    with engine.connect() as connection:
        bases = _BASES.get(connection)
    for file in (bases_location(settings) / bases["name"]).children():
        table = file.read_parquet()
        if USER_HISTORY not in table.column_names:
            raise AfterclickError(f"{file.url} is not in the format {USER_HISTORY}. Run the pipeline again.")
        user_ids, contents = table.to_pydict().values()
        since = int((table.schema.metadata or {}).get(b"since", bases["since"]))
        yield since, dict(zip(user_ids, map(History.from_bytes, contents), strict=True))


def read_if_whole(store: OnlineHistories, user_id: str) -> History:
    """Raises from the moment that the store loses its rows until they are all back."""
    history, marker = store.read([user_id, _WHOLE])
    if not marker.through:
        raise AfterclickError("The online store has lost its histories, which are being rebuilt.")
    return history


class Recovery:
    def __init__(self, engine: Engine, settings: Settings, histories: HistoryWriter) -> None:
        self._engine = engine
        self._settings = settings
        self._histories = histories
        self._folder = bases_location(settings)

    def catch_up(self) -> None:
        """Bring every row up to date with the log, unless someone else is doing so."""
        with holding(self._engine, HISTORIES_LOCK, wait=False) as held:
            if not held:
                return
            bases = self._current()
            if not self._next_id(bases):
                self._reset(stored_bases(self._engine, self._settings), bases)
            self._add_logged(bases)
            self._mark_whole(bases)

    def replace_bases(self, batches: Iterable[Rows], since: int, progress: Progress, log: LogSummary) -> int:
        """Derive the rows from a new data set, holding HISTORIES_LOCK. Returns how many changed.

        Each row is whole before and after, so a kill halfway harms nothing.
        """
        old, bases = self._current(), Bases(name=uuid.uuid4().hex, since=since)
        changed = self._reset(self._saving(batches, bases, log.forgettings), bases, progress, log.users)
        self._add_logged(bases)
        self._mark_whole(bases)
        with writing(self._engine) as connection:
            _BASES.set(connection, bases)
        self._histories.store.delete(_marker(old))
        for folder in self._folder.children():
            if folder.name != bases["name"]:
                folder.delete()
        return changed

    def _current(self) -> Bases:
        with self._engine.connect() as connection:
            return _BASES.get(connection)

    def _reset(
        self, batches: Iterable[tuple[int, Rows]], bases: Bases, progress: Progress = silent, users: int = 0
    ) -> int:
        changed, done = 0, set[str]()
        with holding(self._engine, ARCHIVE_LOCK):
            for since, rows in batches:
                for user_ids in in_batches(list(rows)):
                    changed += self._histories.reset({u: rows[u] for u in user_ids}, since)
                done.update(rows)
                progress("Writing histories", len(done), max(users, len(done)))
            self._add_archived(bases["since"], done)
        self._set_next_id(bases, 1)
        return changed

    def _add_archived(self, since: int, already_reset: set[str]) -> None:
        """Usually nothing: only a data set older than the retention leaves such events."""
        with self._engine.connect() as connection:
            until = ARCHIVED.get(connection)
        columns = ["user_id", "event", "item_id", "timestamp", "received_at", "trigger_id"]
        for table in read_archived(self._settings, since, until):
            by_user = defaultdict(list)
            for user_id, *event in zip(*table.select(columns).to_pydict().values(), strict=True):
                by_user[user_id].append(Event(*event))
            for user_ids in in_batches(list(by_user)):
                self._histories.reset({u: History() for u in user_ids if u not in already_reset}, since=0)
                self._histories.add_archived({user_id: by_user[user_id] for user_id in user_ids})
            already_reset.update(by_user)

    def _add_logged(self, bases: Bases) -> None:
        first = self._next_id(bases)
        with self._engine.connect() as connection:
            if (connection.scalar(select(func.max(events.c.id))) or 0) < first:
                return
        last = last_settled_id(self._engine)
        with self._engine.connect() as connection:
            # On the bare column, SQLite would walk the whole index of users.
            users = select(events.c.user_id + "").where(events.c.id.between(first, last)).distinct()
            behind = connection.scalars(users).all()
        for user_ids in in_batches(behind):
            self._histories.update(user_ids)
        if first and self._next_id(bases) == first:  # or else the store lost rows meanwhile
            self._set_next_id(bases, last + 1)

    def _mark_whole(self, bases: Bases) -> None:
        store = self._histories.store
        progress, whole = store.read([_marker(bases), _WHOLE])
        if progress.through and not whole.through:
            store.write({_WHOLE: History(through=1)})

    def _next_id(self, bases: Bases) -> int:
        """The first event id that some row may lack; 0 if the store does not even hold the bases."""
        return self._histories.store.read([_marker(bases)])[0].through

    def _set_next_id(self, bases: Bases, next_id: int) -> None:
        self._histories.store.write({_marker(bases): History(through=next_id)})

    def _saving(self, batches: Iterable[Rows], bases: Bases, forgettings: int) -> Iterator[tuple[int, Rows]]:
        """Store and yield these rows. Then store the earlier bases of the users whom they lack."""
        digests, numbers, saved = forgotten_after(self._engine, forgettings), count(), set[str]()

        def save(since: int, rows: Rows) -> None:
            table = pa.table(
                {"user_id": list(rows), USER_HISTORY: [row.to_bytes() for row in rows.values()]},
                pa.schema({"user_id": pa.string(), USER_HISTORY: pa.binary()}, {"since": str(since)}),
            )
            (self._folder / bases["name"] / f"{next(numbers):06d}.parquet").write_parquet(table)

        for batch in batches:
            rows = {u: row for u, row in batch.items() if not digests or user_digest(u) not in digests}
            save(bases["since"], rows)
            saved.update(rows)
            yield bases["since"], rows
        for since, older in stored_bases(self._engine, self._settings):
            if idle := {user_id: row for user_id, row in older.items() if user_id not in saved}:
                save(since, idle)


def _marker(bases: Bases) -> str:
    return f"\0progress {bases['name']}"  # no user's id can hold a NUL

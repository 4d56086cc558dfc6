"""Keeping every online row whole, whatever was lost: a writer, some minutes of Redis, or all of it.

A visitor's or a customer's row is their row in the base snapshot, plus their events since. The snapshot is
kept in storage, and comes from the last data set that had each of them. The online store holds a marker of
its own progress, so it loses that when it loses rows.
"""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import TypedDict

import pyarrow as pa
from sqlalchemy import Engine, func, select

from afterclick.data.customers import customer_of, history_id
from afterclick.data.log import LogSummary
from afterclick.db.database import writing
from afterclick.db.locks import holding
from afterclick.db.variables import Variable
from afterclick.errors import AfterclickError
from afterclick.eventlog.archive import ARCHIVE_LOCK
from afterclick.eventlog.forgotten import ForgottenSince
from afterclick.eventlog.tables import events
from afterclick.eventlog.watermark import ARCHIVED, last_settled_id
from afterclick.feature_repo.views import USER_ROWS
from afterclick.features.history.row import History
from afterclick.online.archived import archived_devices, archived_events, of_users
from afterclick.online.histories import HistoryWriter, histories_of_event, in_batches
from afterclick.online.logins import drop_joined, visitor_row
from afterclick.online.store import OnlineHistories
from afterclick.progress import Progress, silent
from afterclick.settings import Settings
from afterclick.storage import Location

HISTORIES_LOCK = "histories"

Rows = dict[str, History]


class BaseSnapshot(TypedDict):
    name: str
    since: int  # they hold the events known before this instant


_BASE_SNAPSHOT = Variable("history_bases", BaseSnapshot(name="none", since=0))
_WHOLE = "\0whole"  # a marker that outlasts a change of snapshot, so readers need not ask which are current


def base_snapshots_location(settings: Settings) -> Location:
    return Location(settings.storage_url) / "online" / "histories"


def read_base_snapshot(
    engine: Engine, settings: Settings, only: Collection[str] | None = None
) -> Iterator[tuple[int, Rows]]:
    """The copy of the current snapshot in batches, each with the instant before which it holds events."""
    with engine.connect() as connection:
        snapshot = _BASE_SNAPSHOT.get(connection)
    for file in (base_snapshots_location(settings) / snapshot["name"]).children():
        table = file.read_parquet()
        if USER_ROWS not in table.column_names:
            raise AfterclickError(f"{file.url} is not in the format {USER_ROWS}. Run the pipeline again.")
        if only is not None:
            table = of_users(table, only)
        user_ids, contents = table.to_pydict().values()
        yield _since(table, snapshot), dict(zip(user_ids, map(History.from_bytes, contents), strict=True))


def change_base_rows(
    engine: Engine, settings: Settings, names: set[str], change: Callable[[str, History, int], History]
) -> None:
    """Hold HISTORIES_LOCK. `change` also gets the instant before which the row holds events."""
    with engine.connect() as connection:
        snapshot = _BASE_SNAPSHOT.get(connection)
    for folder in base_snapshots_location(settings).children() if names else ():
        for file in folder.children():
            if len(of_users(file.read_parquet(["user_id"]), names)):
                table = file.read_parquet()
                since, (user_ids, contents) = _since(table, snapshot), table.to_pydict().values()
                contents = [
                    change(name, History.from_bytes(content), since).to_bytes() if name in names else content
                    for name, content in zip(user_ids, contents, strict=True)
                ]
                file.write_parquet(pa.table([user_ids, contents], schema=table.schema))


def read_if_whole(store: OnlineHistories, user_id: str, customer_id: str | None = None) -> History:
    """The customer's history if there is one, else the visitor's."""
    return whole_rows(store, history_id(user_id, customer_id))[0]


def whole_rows(store: OnlineHistories, *history_ids: str) -> list[History]:
    """Raises from the moment that the store loses its rows until they are all back."""
    *rows, marker = store.read([*history_ids, _WHOLE])
    if not marker.through:
        raise AfterclickError("The online store has lost its histories, which are being rebuilt.")
    return rows


def check_has_base(engine: Engine, store: OnlineHistories) -> None:
    """Raises if there is a base snapshot, and the store has lost it."""
    try:
        whole_rows(store)
    except AfterclickError:
        with engine.connect() as connection:
            if _BASE_SNAPSHOT.get(connection)["since"]:
                raise


class Recovery:
    def __init__(self, engine: Engine, settings: Settings, histories: HistoryWriter) -> None:
        self._engine = engine
        self._settings = settings
        self._histories = histories
        self._folder = base_snapshots_location(settings)

    def catch_up(self) -> None:
        """Bring every row up to date with the log, unless someone else is doing so."""
        with holding(self._engine, HISTORIES_LOCK, wait=False) as held:
            if not held:
                return
            snapshot = self._current()
            if not self._next_id(snapshot):
                self._reset(self._visitors_first(), snapshot)
            self._add_logged(snapshot)
            self._mark_whole(snapshot)

    def replace_base_snapshot(
        self, batches: Iterable[Rows], since: int, progress: Progress, log: LogSummary
    ) -> int:
        """Derive the rows from a new data set, holding HISTORIES_LOCK. Returns how many changed.

        Each row is whole before and after, so a kill halfway harms nothing.
        """
        old, snapshot = self._current(), BaseSnapshot(name=uuid.uuid4().hex, since=since)
        changed = self._reset(self._saving(batches, snapshot, log.forgettings), snapshot, progress, log.users)
        self._add_logged(snapshot)
        self._mark_whole(snapshot)
        with writing(self._engine) as connection:
            _BASE_SNAPSHOT.set(connection, snapshot)
            drop_joined(connection, before=min(since, ARCHIVED.get(connection)))
        self._histories.store.delete(_marker(old))
        for folder in self._folder.children():
            if folder.name != snapshot["name"]:
                folder.delete()
        return changed

    def rebuild(self, visitors: Collection[str]) -> None:
        """Derive these rows again, as when events have been deleted. Hold HISTORIES_LOCK and ARCHIVE_LOCK."""
        if not visitors:
            return
        rows, since = dict.fromkeys(visitors, History()), dict.fromkeys(visitors, 0)
        for instant, bases in read_base_snapshot(self._engine, self._settings, visitors):
            rows |= bases
            since |= dict.fromkeys(bases, instant)
        until = self._archived_until()
        for file in archived_events(self._settings, min(since.values()), until, visitors):
            for name in rows.keys() & file.keys():
                later = [event for event in file[name] if event.received_at >= since[name]]
                rows[name], _ = visitor_row(rows[name], later)
        for name, row in rows.items():
            self._histories.reset({name: row}, max(since[name], until))

    def _archived_until(self) -> int:
        with self._engine.connect() as connection:
            return ARCHIVED.get(connection)

    def _current(self) -> BaseSnapshot:
        with self._engine.connect() as connection:
            return _BASE_SNAPSHOT.get(connection)

    def _visitors_first(self) -> Iterator[tuple[int, Rows]]:
        """The snapshot's rows. A customer's may need what a visitor had at a login."""
        has_customers = False
        for since, rows in read_base_snapshot(self._engine, self._settings):
            visitors = {name: row for name, row in rows.items() if not customer_of(name)}
            has_customers |= len(visitors) < len(rows)
            yield since, visitors
        for since, rows in read_base_snapshot(self._engine, self._settings) if has_customers else ():
            yield since, {name: row for name, row in rows.items() if customer_of(name)}

    def _reset(
        self,
        batches: Iterable[tuple[int, Rows]],
        snapshot: BaseSnapshot,
        progress: Progress = silent,
        users: int = 0,
    ) -> int:
        changed, done = 0, set[str]()
        with holding(self._engine, ARCHIVE_LOCK):
            until = self._archived_until()
            # An archived login goes into its row first, or a later one could take another's events.
            devices = archived_devices(self._settings, snapshot["since"], until)
            for names in in_batches(list(devices)):
                stored = zip(names, self._histories.store.read(names), strict=True)
                self._reset_rows({u: devices[u] for u, row in stored if not row.login.customer}, until)
            for since, rows in batches:
                continued = {
                    u: replace(rows[u].joining(devices[u], login_at=0), login=devices[u].login)
                    for u in rows.keys() & devices.keys()
                }
                changed += self._reset_rows(rows | continued, since)
                done.update(rows)
                progress("Writing histories", len(done), max(users, len(done)))
            self._reset_rows({u: row for u, row in devices.items() if u not in done}, until)
            self._add_archived(snapshot["since"], until, done, leaving=devices)
        self._set_next_id(snapshot, 1)
        return changed

    def _reset_rows(self, rows: Rows, since: int) -> int:
        return sum(self._histories.reset({u: rows[u] for u in ids}, since) for ids in in_batches(list(rows)))

    def _add_archived(
        self, since: int, until: int, already_reset: set[str], leaving: Collection[str]
    ) -> None:
        """Usually nothing: only a data set older than the retention leaves such events."""
        for by_user in archived_events(self._settings, since, until):
            for user_ids in in_batches([name for name in by_user if name not in leaving]):
                self._histories.reset({u: History() for u in user_ids if u not in already_reset}, since=0)
                self._histories.add_archived({user_id: by_user[user_id] for user_id in user_ids})
            already_reset.update(by_user)

    def _add_logged(self, snapshot: BaseSnapshot) -> None:
        first = self._next_id(snapshot)
        with self._engine.connect() as connection:
            if (connection.scalar(select(func.max(events.c.id))) or 0) < first:
                return
        last = last_settled_id(self._engine)
        with self._engine.connect() as connection:
            # On the bare column, SQLite would walk the whole index of users.
            owners = select(events.c.user_id + "", events.c.customer_id).where(
                events.c.id.between(first, last)
            )
            behind = {
                name for owner in connection.execute(owners.distinct()) for name in histories_of_event(*owner)
            }
        for user_ids in in_batches(list(behind)):
            self._histories.update(user_ids)
        if first and self._next_id(snapshot) == first:  # or else the store lost rows meanwhile
            self._set_next_id(snapshot, last + 1)

    def _mark_whole(self, snapshot: BaseSnapshot) -> None:
        store = self._histories.store
        progress, whole = store.read([_marker(snapshot), _WHOLE])
        if progress.through and not whole.through:
            store.write({_WHOLE: History(through=1)})

    def _next_id(self, snapshot: BaseSnapshot) -> int:
        """The first event id that some row may lack; 0 if the store does not even hold the snapshot."""
        return self._histories.store.read([_marker(snapshot)])[0].through

    def _set_next_id(self, snapshot: BaseSnapshot, next_id: int) -> None:
        self._histories.store.write({_marker(snapshot): History(through=next_id)})

    def _saving(
        self, batches: Iterable[Rows], snapshot: BaseSnapshot, forgettings: int
    ) -> Iterator[tuple[int, Rows]]:
        """Store and yield these rows. Then store the earlier base rows of the users whom they lack."""
        forgotten, numbers, saved = ForgottenSince(self._engine, forgettings), count(), set[str]()

        def save(since: int, rows: Rows) -> None:
            table = pa.table(
                {"user_id": list(rows), USER_ROWS: [row.to_bytes() for row in rows.values()]},
                pa.schema({"user_id": pa.string(), USER_ROWS: pa.binary()}, {"since": str(since)}),
            )
            (self._folder / snapshot["name"] / f"{next(numbers):06d}.parquet").write_parquet(table)

        for batch in batches:
            rows = {u: forgotten.taken_from(u, row) for u, row in batch.items() if not forgotten.covers(u)}
            save(snapshot["since"], rows)
            saved.update(rows)
            yield snapshot["since"], rows
        for since, older in read_base_snapshot(self._engine, self._settings):
            if idle := {user_id: row for user_id, row in older.items() if user_id not in saved}:
                save(since, idle)


def _since(bases: pa.Table, snapshot: BaseSnapshot) -> int:
    return int((bases.schema.metadata or {}).get(b"since", snapshot["since"]))


def _marker(snapshot: BaseSnapshot) -> str:
    return f"\0progress {snapshot['name']}"  # no user's id can hold a NUL

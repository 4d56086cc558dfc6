"""Removing a user from everything that the server keeps about individuals."""

import pyarrow.compute as pc
from sqlalchemy import Engine, Table, bindparam, delete, select

from afterclick.online.histories import HistoryWriter
from afterclick.online.recovery import HISTORIES_LOCK, bases_location, user_digest
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.store.archive import ARCHIVE_LOCK, archive_location
from afterclick.store.database import open_database, upsert, writing
from afterclick.store.locks import hold_users_until_commit, holding, is_sqlite
from afterclick.store.tables import events, forgotten, orders, requests, user_days
from afterclick.store.variables import Variable

FORGETTINGS = Variable("forgettings", 0)  # when this changes, replicas drop the rows that they remember

REMAINS = (
    "Your source files. Remove the user there too, or the next run trains on them again.",
    "The data sets, predictions and uploaded files of past runs, under the storage folder or URL.",
    "Model bundles, whose weights were fitted to the user's events and may hold an embedding for them. "
    "Retrain without the user to replace them.",
    "Crowd counts and Prometheus totals, which name nobody.",
    "A SHA-256 hash of the id, so that a run on old files does not put the user's history back online.",
    "Any backups of the database and of Redis.",
)


def forget(settings: Settings, user_id: str) -> dict[str, int]:
    """Returns how much was removed. Safe to repeat, which finishes an attempt that was interrupted."""
    engine = open_database(settings)
    histories = HistoryWriter(engine, settings)
    with holding(engine, HISTORIES_LOCK), holding(engine, ARCHIVE_LOCK):
        with writing(engine) as connection:
            connection.execute(
                upsert(connection, forgotten).values(digest=user_digest(user_id)).on_conflict_do_nothing()
            )
        removed = {
            table.name: _delete(engine, table, user_id) for table in (events, requests, orders, user_days)
        }
        for name in (events.name, requests.name):
            removed[name] += _scrub(archive_location(settings, name), user_id)
        for bases in bases_location(settings).children():
            _scrub(bases, user_id)
        had_history = any(histories.store.read([user_id])[0].totals)
        histories.delete(user_id)
        with writing(engine) as connection:
            FORGETTINGS.set(connection, FORGETTINGS.get(connection) + 1)
    if is_sqlite(engine):
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # the WAL holds old copies of pages
    return {"events": removed["events"], "requests": removed["requests"], "histories": int(had_history)}


def _delete(engine: Engine, table: Table, user_id: str) -> int:
    # Most of these tables have no index by user, so the search is done before any lock is taken.
    with engine.connect() as connection:
        keys = (
            connection.execute(select(*table.primary_key).where(table.c.user_id == user_id)).mappings().all()
        )
    if keys:
        with writing(engine) as connection:
            hold_users_until_commit(connection, "log", [user_id])
            matching = (column == bindparam(column.name) for column in table.primary_key)
            connection.execute(delete(table).where(*matching), [dict(key) for key in keys])
    return len(keys)


def _scrub(folder: Location, user_id: str) -> int:
    removed = 0
    for file in folder.children():
        if found := file.read_parquet(["user_id"]).filter(pc.field("user_id") == user_id).num_rows:
            file.write_parquet(file.read_parquet().filter(pc.field("user_id") != user_id))
            removed += found
    return removed

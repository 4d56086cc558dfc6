"""Removing a user from everything that the server keeps about individuals."""

import pyarrow.compute as pc
from sqlalchemy import Engine, Table, bindparam, delete, select

from afterclick.db.database import open_database, writing
from afterclick.db.locks import hold_users_until_commit, holding, is_sqlite
from afterclick.eventlog.archive import ARCHIVE_LOCK, archive_location
from afterclick.eventlog.forgotten import note_forgotten
from afterclick.eventlog.rejects import delete_rejects_naming
from afterclick.eventlog.tables import events, orders, requests, user_days
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import key_of
from afterclick.features.spec import FeatureSpec
from afterclick.online.histories import HistoryWriter
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.ledgers import Ledgers
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.online.recovery import HISTORIES_LOCK, base_snapshots_location
from afterclick.settings import Settings
from afterclick.storage import Location

REMAINS = (
    "Your source files. Later runs leave the user out, but cannot delete them there.",
    "The data sets, predictions and uploaded files of past runs, under the storage folder or URL.",
    "Each rejected.csv, in the home folder and with past runs, which holds unusable rows as they were.",
    "The report.html and validate.json of past runs, where a warning may quote the id, such as a robot's.",
    "Model bundles, whose weights were fitted to the user's events and may hold an embedding for them. "
    "Retrain to replace them.",
    "Prometheus totals and the daily counts of requests by version, which name nobody.",
    "Hashes of the id, so that a run on old files does not bring the user back.",
    "Copies that `export-feast` made earlier, and whatever a Feast repository of your own holds.",
    "What `export-log` wrote earlier. Its next run tells your warehouse which rows to delete.",
    "Your Kafka topics. `ingest` skips the user's earlier messages, but cannot delete them there.",
    "Any backups of the database and of Redis.",
)


def forget(settings: Settings, user_id: str) -> dict[str, int]:
    """Returns how much was removed. Safe to repeat, which finishes an attempt that was interrupted."""
    engine = open_database(settings)
    histories = HistoryWriter(engine, settings)
    with holding(engine, HISTORIES_LOCK), holding(engine, ARCHIVE_LOCK):
        note_forgotten(engine, user_id)
        _take_out_of_counts(engine, settings, user_id)  # while a missing ledger can be made from their events
        removed = {
            table.name: _delete(engine, table, user_id) for table in (events, requests, orders, user_days)
        }
        delete_rejects_naming(engine, [user_id])
        for name in (events.name, requests.name):
            removed[name] += _scrub(archive_location(settings, name), user_id)
        for bases in base_snapshots_location(settings).children():
            _scrub(bases, user_id)
        had_history = any(histories.store.read([user_id])[0].totals)
        histories.delete(user_id)
        # Again, for a refresh or a run that read the events before they were deleted.
        catalogue = _take_out_of_counts(engine, settings, user_id)
        note_forgotten(engine, user_id)
    OnlineItemStats(engine, settings).update(catalogue)
    if is_sqlite(engine):
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # the WAL holds old copies of pages
    return {"events": removed["events"], "requests": removed["requests"], "histories": int(had_history)}


def _take_out_of_counts(engine: Engine, settings: Settings, user_id: str) -> Catalogue:
    """Returns the live catalogue, which is slow to load."""
    files, ledgers, keys = SnapshotFiles(settings), Ledgers(engine, settings), [key_of(user_id)]
    with publishing(engine, files) as published:
        catalogue = Catalogue(files.load_items(published["catalogue"]))
        for key, versions in published["crowds"].items():
            spec, latest = FeatureSpec.of_aggregates_key(key), versions["latest"]
            was_refreshed = latest != versions["base"]
            base = versions["base"] = ledgers.without(versions["base"], keys, catalogue, spec)
            versions["latest"] = ledgers.without(latest, keys, catalogue, spec) if was_refreshed else base
    return catalogue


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

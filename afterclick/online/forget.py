"""Removing a visitor or a customer from everything that the server keeps about individuals."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine, Table, bindparam, delete, select

from afterclick.db.database import open_database, writing
from afterclick.db.locks import hold_users_until_commit, holding, is_sqlite
from afterclick.eventlog.archive import ARCHIVE_LOCK, archive_location
from afterclick.eventlog.forgotten import note_forgotten
from afterclick.eventlog.named_clicks import delete_named_clicks
from afterclick.eventlog.rejects import delete_rejects_naming
from afterclick.eventlog.tables import events, joined_histories, orders, requests, user_days, waiting_refunds
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import key_of
from afterclick.features.spec import FeatureSpec
from afterclick.online.forget_scope import Scope, find_scope
from afterclick.online.histories import HistoryWriter, in_batches
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.ledgers import Ledgers
from afterclick.online.links import Links
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.online.recovery import HISTORIES_LOCK, Recovery, base_snapshots_location, change_base_rows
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
    "The daily sums in reports of a device that the customer shared with another.",
    "Hashes of the id, so that a run on old files does not bring the user back.",
    "Copies that `export-feast` made earlier, and whatever a Feast repository of your own holds.",
    "What `export-log` wrote earlier. Its next run tells your warehouse which rows to delete.",
    "Your Kafka topics. `ingest` skips the user's earlier messages, but cannot delete them there.",
    "Any backups of the database and of Redis.",
)


def forget(settings: Settings, name: str, *, is_customer: bool | None = None) -> dict[str, int]:
    """Returns how much was removed. Safe to repeat, which finishes an attempt that was interrupted."""
    engine, links = open_database(settings), Links(settings)
    with holding(engine, HISTORIES_LOCK), holding(engine, ARCHIVE_LOCK):
        scope = find_scope(engine, settings, name, is_customer)
        links.add(scope.links)  # for a second attempt, when the events that show them are gone
        for noted in scope.noted:
            note_forgotten(engine, noted)
        _take_out_of_counts(engine, settings, scope)  # while a missing ledger can be made from their events
        # While the log still tells who logged in next.
        change_base_rows(engine, settings, scope.shared, scope.taken_from)
        # Neither can tell a shared device's customers apart.
        delete_rejects_naming(engine, {*scope.visitors, *scope.shared, scope.customer_id or name})
        delete_named_clicks(engine, scope.visitors | scope.shared)
        removed = {
            table.name: _delete(engine, table, scope)
            for table in (orders, waiting_refunds, user_days, requests, events)
        }
        for table in (requests, events):
            files = archive_location(settings, table.name)
            removed[table.name] += _scrub(files, scope.users, partial(scope.takes, table.name))
        histories = _delete_histories(engine, settings, scope)
        # Again, for a refresh or a run that read the events before they were deleted.
        catalogue = _take_out_of_counts(engine, settings, scope)
        for noted in scope.noted:
            note_forgotten(engine, noted)
        if scope.customer_id:
            links.remove(scope.customer_id)
    OnlineItemStats(engine, settings).update(catalogue)
    if is_sqlite(engine):
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # the WAL holds old copies of pages
    counts = {"events": removed["events"], "requests": removed["requests"], "histories": histories}
    return counts | ({"visitors": len(scope.links)} if len(scope.links) else {})


def _take_out_of_counts(engine: Engine, settings: Settings, scope: Scope) -> Catalogue:
    """Returns the live catalogue, which is slow to load. Counts go by visitor, so a shared one's all go."""
    files, ledgers = SnapshotFiles(settings), Ledgers(engine, settings)
    keys = list(map(key_of, scope.visitors | scope.shared))
    with publishing(engine, files) as published:
        catalogue = Catalogue(files.load_items(published["catalogue"]))
        for key, versions in published["crowds"].items():
            spec, latest = FeatureSpec.of_aggregates_key(key), versions["latest"]
            was_refreshed = latest != versions["base"]
            base = versions["base"] = ledgers.without(versions["base"], keys, catalogue, spec)
            versions["latest"] = ledgers.without(latest, keys, catalogue, spec) if was_refreshed else base
    return catalogue


def _delete(engine: Engine, table: Table, scope: Scope) -> int:
    # Some of these tables have no index by user, so the search is done before any lock is taken.
    with engine.connect() as connection:
        keys = [
            {column.name: row[column.name] for column in table.primary_key}
            for user_ids in in_batches(list(scope.users))
            for row in connection.execute(select(table).where(table.c.user_id.in_(user_ids))).mappings()
            if scope.takes(table.name, row)
        ]
    if keys:
        with writing(engine) as connection:
            hold_users_until_commit(connection, "log", scope.users)
            matching = (column == bindparam(column.name) for column in table.primary_key)
            connection.execute(delete(table).where(*matching), keys)
    return len(keys)


def _delete_histories(engine: Engine, settings: Settings, scope: Scope) -> int:
    """Returns how many online rows lost events."""
    names, writer = list(scope.histories | scope.shared), HistoryWriter(engine, settings)
    for bases in base_snapshots_location(settings).children():
        _scrub(bases, scope.histories, lambda row: True)
    before = writer.store.read(names)
    Recovery(engine, settings, writer).rebuild(scope.shared)
    # The customer's goes last, as a visitor's may still be joining it.
    for name in sorted(scope.histories, reverse=True):
        writer.delete(name)
    with writing(engine) as connection:
        connection.execute(
            delete(joined_histories).where(joined_histories.c.customer_id == scope.customer_id)
        )
    after = writer.store.read(names)
    return sum(sum(old.totals) > sum(new.totals) for old, new in zip(before, after, strict=True))


def _scrub(folder: Location, user_ids: Collection[str], goes: Callable[[Mapping[str, Any]], bool]) -> int:
    """Remove the rows of these users that go, from each file."""
    removed = 0
    for file in folder.children():
        is_theirs = pc.is_in(file.read_parquet(["user_id"])["user_id"], pa.array(list(user_ids), pa.string()))
        if len(places := np.flatnonzero(is_theirs.to_numpy())):
            table = file.read_parquet()
            gone = places[list(map(goes, table.take(places).to_pylist()))]
            file.write_parquet(table.take(np.delete(np.arange(len(table)), gone)))
            removed += len(gone)
    return removed

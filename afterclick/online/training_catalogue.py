"""Giving a run's log the live catalogue's updates and history, so that training sees what serving saw."""

import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.item_history import HISTORY, HISTORY_FILE, NOT_KNOWN
from afterclick.data.log import Log
from afterclick.db.database import open_database
from afterclick.eventlog.clock import clock_settings, moment
from afterclick.features.item_files import UPDATES_FILE
from afterclick.features.item_history import LIVE_FROM
from afterclick.features.item_tables import ADDED_AT, changed_rows, has, has_items_file, is_bare, matching
from afterclick.online.catalogue import rebased
from afterclick.online.catalogue_history import columns_with_history, history_of, kept, replaced, values_of
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings


def add_live_catalogue(log: Log, settings: Settings) -> None:
    """The log's items become those that will be live after its run.

    Their history is the files' until the live catalogue's begins, and that one's from then on.
    """
    engine, files, own = open_database(settings), SnapshotFiles(settings), log.items()
    with publishing(engine, files) as published:  # which keeps the files from being deleted
        if not published["catalogue"]:
            return
        live, old = files.load_items(published["catalogue"]), files.load_items(published["base_catalogue"])
        with engine.connect() as connection:
            now, clock_changes = moment(connection).time, clock_settings(connection)
        end = max(now, log.summary.last + 1, log.summary.received_before or 0)
        since, served = end, HISTORY.empty_table()
        # A first items file tells what was true all along, so it starts the history anew.
        if "catalogue_history" in published and has_items_file(old) == has_items_file(own):
            since, served = kept(published["catalogue_history"], files, clock_changes)

    newest = rebased(live, old, own)
    newest = newest.select([name for name in newest.column_names if name != ADDED_AT])
    updates = changed_rows(own, newest)
    if len(updates := updates.filter(~is_bare(updates))):
        (log.location / UPDATES_FILE).write_parquet(updates)
    if since < end:
        served = pa.concat_tables(
            [served, replaced(live, newest, columns_with_history(published, live), end)]
        )
    before = _before_live(log, own, updates, served, columns_with_history(published, own), since)
    history = pa.concat_tables([before, served]).filter(pc.field("until") > log.summary.first)
    (log.location / HISTORY_FILE).write_parquet(history.replace_schema_metadata({LIVE_FROM: str(since)}))


def _before_live(
    log: Log, own: pa.Table, updates: pa.Table, served: pa.Table, columns: list[str], since: int
) -> pa.Table:
    """The files' history up to `since`, then their newest value of each cell that is otherwise from then."""
    file = log.location / HISTORY_FILE
    dated = file.read_parquet().cast(HISTORY) if file.exists() else HISTORY.empty_table()
    until = pc.min_element_wise(dated["until"], since)
    parts = [dated.set_column(HISTORY.get_field_index("until"), "until", until)]
    later = pa.concat_tables([served, replaced(own.filter(has(updates, own)), updates, columns, since)])
    for name in columns:
        ids = pa.table({"item_id": pc.unique(later.filter(pc.field("column") == name)["item_id"])})
        if name == "available":
            values = pc.if_else(has(own, ids), NOT_KNOWN, "false")
        else:
            values = values_of(matching(own, ids), name)
        parts.append(history_of(ids.append_column("value", values), name, since))
    return pa.concat_tables(parts)

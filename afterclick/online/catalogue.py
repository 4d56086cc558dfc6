"""The live catalogue: the data set's items, with the updates made since."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine

from afterclick.clock import iso, micros, wall_clock
from afterclick.config.data import DataConfig
from afterclick.data.catalogue_changes import read_changes
from afterclick.data.column_types import ColumnType, lengths_of, type_of, usual_length
from afterclick.data.read.accounts import Account
from afterclick.data.read.names import plain_name
from afterclick.db.database import open_database
from afterclick.deployment.published import Published
from afterclick.deployment.store import Deployments
from afterclick.errors import InputError
from afterclick.eventlog.clock import MAX_SKEW, Moment, moment
from afterclick.features.item_tables import (
    ADDED_AT,
    changed_rows,
    column_types,
    differ,
    has,
    has_items_file,
    in_types_of,
    is_bare,
    matching,
    overlaid,
    patched,
)
from afterclick.features.spec import FeatureSpec
from afterclick.online.catalogue_history import columns_with_history, keep, replaced
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings

# Reads some changes, given the types of the catalogue's columns and a table of its ids.
ChangeReader = Callable[[Mapping[str, ColumnType], pa.Table], tuple[pa.Table, Account]]


class CatalogueChange(NamedTuple):
    added: int
    changed: int
    items: int
    unavailable: int
    columns: dict[str, list[str]]  # the file's names for each column that was matched
    other_columns: list[str]  # new to the catalogue, and kept under their own names
    unused_columns: list[str]
    skipped_files: dict[str, str]


def update_catalogue(settings: Settings, path: Path | str, data: DataConfig | None = None) -> CatalogueChange:
    """Update from a file, which is read as `data` would read its own catalogue."""
    change = apply_changes(
        open_database(settings), SnapshotFiles(settings), partial(read_changes, path, data=data)
    )
    if list(change.columns) == ["item_id"] and not change.added and not change.changed:
        raise InputError(f"{path} would change nothing: it has only ids, and the catalogue has them all.")
    return change


def apply_changes(engine: Engine, files: SnapshotFiles, read: ChangeReader) -> CatalogueChange:
    """Add the new items, and overwrite the others' values with those given. Only their rows are written."""
    with publishing(engine, files) as published:
        stored = files.load_item_parts(published["catalogue"])
        ids = pa.concat_tables(part.select(["item_id"]) for part in stored)
        changes, account = read(column_types(stored.snapshot) | column_types(stored.rows), ids)
        before = patched(*(part.filter(has(changes, part)) for part in stored))
        rows = changed_rows(before, _applied(before, changes))
        added = len(rows.filter(pc.invert(has(before, rows))))
        with engine.connect() as connection:
            now = moment(connection)
        _refuse_future(changes, now.time)
        _refuse_other_lengths(changes, stored.snapshot, Deployments(engine, wall_clock).state().live_specs)
        if len(rows):
            if published["base_catalogue"]:
                columns = columns_with_history(published, *stored)
                keep(
                    published, files, replaced(before.filter(has(rows, before)), rows, columns, now.time), now
                )
                rows = dated(rows, before, now.time)
            published["catalogue"] = files.save_item_rows(published["catalogue"], rows)
        parts = files.load_item_parts(published["catalogue"])
    available = patched(*(part.select(["item_id", "available"]) for part in parts))["available"]
    return CatalogueChange(
        added=added,
        changed=len(rows) - added,
        items=len(available),
        unavailable=pc.sum(pc.invert(available), min_count=0).as_py(),
        columns=account.columns,
        other_columns=account.other_columns,
        unused_columns=account.unused_columns,
        skipped_files=account.skipped_files,
    )


def rebase(published: Published, files: SnapshotFiles, own: pa.Table, now: Moment) -> int:
    """Publish a data set's own items, with the updates that still hold. Returns how many there are."""
    live, old = files.load_items(published["catalogue"]), files.load_items(published["base_catalogue"])
    items = rebased(live, old, own)
    if published["base_catalogue"]:
        items = dated(items, live, now.time)
    # A first items file tells what was true all along, so it starts the history anew.
    if not published["base_catalogue"] or has_items_file(old) != has_items_file(own):
        published.pop("catalogue_history", None)
        columns = []
    else:
        columns = columns_with_history(published, live)
    keep(published, files, replaced(live, items, columns, now.time), now)
    if not published["catalogue"] or not items.equals(live):  # a new one makes every replica reload
        published["catalogue"] = files.save_items(items)
    published["base_catalogue"] = files.save_items(next_base(old, own))
    return len(items)


def dated(items: pa.Table, live: pa.Table, now: int) -> pa.Table:
    """The items, of which those that are not yet live are marked as added now."""
    new = items["item_id"].filter(pc.invert(has(live, items)))
    if not len(new):
        return items
    no_items = pa.table({"item_id": new[:0], ADDED_AT: pa.nulls(0, pa.int64())})
    items = pa.concat_tables([items, no_items], promote_options="default")
    return overlaid(items, pa.table({"item_id": new, ADDED_AT: np.full(len(new), now)}))


def rebased(live: pa.Table, old: pa.Table, new: pa.Table) -> pa.Table:
    """Apply to the live items whatever changed from the old data set's to the new one's.

    So an update outlives a retrain on the same items file, and gives way once that file changes the value.
    """
    live, old = in_types_of(new, live), in_types_of(new, old)
    before = matching(old, new)
    changes = {
        name: pc.if_else(differ(new[name], before[name]), new[name], None)
        if name != "item_id" and name in before.column_names
        else new[name]
        for name in new.column_names
    }
    # An item that is new to the data set is available only by default, which must not undo its withdrawal.
    stays_withdrawn = pc.and_(has(_withdrawn(live), new), pc.invert(has(_withdrawn(old), new)))
    changes["available"] = pc.if_else(stays_withdrawn, None, changes["available"])
    # An unavailable item is never dropped, since a caller may offer one that the catalogue does not know.
    dropped = pc.and_(has(old, live), pc.invert(has(new, live)))
    # One that left the items file, but not the log, comes back as a bare row.
    listed, unlisted = old.filter(old["available"].is_valid()), new.filter(new["available"].is_null())
    dropped = pc.or_(dropped, pc.and_(has(listed, live), has(unlisted, live)))
    withdrawn = pc.or_(has(_withdrawn(live), live), has(_withdrawn(old), live))
    return overlaid(live.filter(pc.or_(pc.invert(dropped), withdrawn)), pa.table(changes))


def next_base(old: pa.Table, new: pa.Table) -> pa.Table:
    """The next rebase's `old`. It remembers what the files withdrew, so that they can bring that back."""
    return overlaid(_withdrawn(old), new)


def _applied(items: pa.Table, changes: pa.Table) -> pa.Table:
    """These items and the new ones, after the changes. An item is listed even if only its id is given."""
    # An empty column has no type yet, and two models may know one column by two spellings.
    filled = {name: changes[name] for name in changes.column_names if changes[name].null_count < len(changes)}
    given = {plain_name(name): column for name, column in filled.items()}
    twins = {name: given[plain_name(name)] for name in column_types(items) if plain_name(name) in given}
    items = overlaid(items, in_types_of(items, pa.table(twins | filled)))
    available = pc.if_else(is_bare(items), True, items["available"])
    return items.set_column(items.column_names.index("available"), "available", available)


def _refuse_future(changes: pa.Table, now: int) -> None:
    latest = pc.max(changes["timestamp"]).as_py() if "timestamp" in changes.column_names else None
    if latest and micros(latest) > max(now, wall_clock()) + MAX_SKEW:
        raise InputError(
            f"timestamp: {iso(micros(latest))} is in the future, and an update takes effect at once. "
            "Send it when it is due, or check its time zone."
        )


def _refuse_other_lengths(changes: pa.Table, items: pa.Table, specs: Iterable[FeatureSpec]) -> None:
    """A model would take such a vector for a missing one. Other lists of numbers may have any length."""
    vectors = {column.name for spec in specs for column in spec.typed("item") if column.type == "vector"}
    for name in sorted(vectors.intersection(changes.column_names, items.column_names)):
        if type_of(items[name]) == type_of(changes[name]) == "list of numbers":
            given, usual = lengths_of(changes[name]), usual_length(lengths_of(items[name]))
            if usual and len(odd := np.flatnonzero((given > 0) & (given != usual))):
                raise InputError(
                    f"{name}: a live model reads vectors of {usual} numbers, but item "
                    f"{changes['item_id'][odd[0]].as_py()!r} has {given[odd[0]]}."
                )


def _withdrawn(items: pa.Table) -> pa.Table:
    return items.select(["item_id", "available"]).filter(pc.invert(items["available"]))

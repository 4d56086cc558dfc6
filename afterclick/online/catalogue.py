"""The live catalogue: the data set's items, with the updates made since."""

from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.config.data import DataConfig
from afterclick.data.catalogue_changes import read_changes
from afterclick.data.column_types import as_type
from afterclick.data.read.names import plain_name
from afterclick.db.database import open_database
from afterclick.errors import InputError
from afterclick.eventlog.clock import SharedClock
from afterclick.features.catalogue import ADDED_AT, column_types, is_bare
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings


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
    """Add a file's new items, and overwrite the others' values with those that it gives.

    The file is read as `data` would read its own catalogue.
    """
    files, engine = SnapshotFiles(settings), open_database(settings)
    with publishing(engine, files) as published:
        live = files.load_items(published["catalogue"])
        changes, account = read_changes(path, column_types(live), data)
        # Two models may know one column by two spellings.
        given = {plain_name(name): changes[name] for name in changes.column_names}
        twins = {name: given[plain_name(name)] for name in live.column_names if plain_name(name) in given}
        both = pa.table(twins | dict(zip(changes.column_names, changes.columns, strict=True)))
        updated = _overlaid(live, _in_types_of(live, both))
        updated = _listing(updated, changes)
        before = pa.concat_tables([live, updated.schema.empty_table()], promote_options="permissive")
        changed = pc.sum(_rows_differ(before, updated.slice(0, len(live))), min_count=0).as_py()
        if changes.column_names == ["item_id"] and len(updated) == len(live) and not changed:
            raise InputError(f"{path} would change nothing: it has only ids, and the catalogue has them all.")
        if changed or len(updated) > len(live):
            if published["base_catalogue"]:
                updated = dated(updated, live, SharedClock(engine)())
            published["catalogue"] = files.save_items(updated)
    return CatalogueChange(
        added=len(updated) - len(live),
        changed=changed,
        items=len(updated),
        unavailable=pc.sum(pc.invert(updated["available"]), min_count=0).as_py(),
        columns=account.columns,
        other_columns=account.other_columns,
        unused_columns=account.unused_columns,
        skipped_files=account.skipped_files,
    )


def dated(items: pa.Table, live: pa.Table, now: int) -> pa.Table:
    """The items, of which those that are not yet live are marked as added now."""
    new = items["item_id"].filter(pc.invert(_has(live, items)))
    if not len(new):
        return items
    no_items = pa.table({"item_id": new[:0], ADDED_AT: pa.nulls(0, pa.int64())})
    items = pa.concat_tables([items, no_items], promote_options="default")
    return _overlaid(items, pa.table({"item_id": new, ADDED_AT: np.full(len(new), now)}))


def rebased(live: pa.Table, old: pa.Table, new: pa.Table) -> pa.Table:
    """Apply to the live items whatever changed from the old data set's to the new one's.

    So an update outlives a retrain on the same items file, and gives way once that file changes the value.
    """
    live, old = _in_types_of(new, live), _in_types_of(new, old)
    before = old.take(pc.index_in(new["item_id"], old["item_id"].combine_chunks()))
    changes = {
        name: pc.if_else(_differ(new[name], before[name]), new[name], None)
        if name != "item_id" and name in before.column_names
        else new[name]
        for name in new.column_names
    }
    # An item that is new to the data set is available only by default, which must not undo its withdrawal.
    stays_withdrawn = pc.and_(_has(_withdrawn(live), new), pc.invert(_has(_withdrawn(old), new)))
    changes["available"] = pc.if_else(stays_withdrawn, None, changes["available"])
    # An unavailable item is never dropped, since a caller may offer one that the catalogue does not know.
    dropped = pc.and_(_has(old, live), pc.invert(_has(new, live)))
    # One that left the items file, but not the log, comes back as a bare row.
    listed, unlisted = old.filter(old["available"].is_valid()), new.filter(new["available"].is_null())
    dropped = pc.or_(dropped, pc.and_(_has(listed, live), _has(unlisted, live)))
    withdrawn = pc.or_(_has(_withdrawn(live), live), _has(_withdrawn(old), live))
    return _overlaid(live.filter(pc.or_(pc.invert(dropped), withdrawn)), pa.table(changes))


def next_base(old: pa.Table, new: pa.Table) -> pa.Table:
    """The next rebase's `old`. It remembers what the files withdrew, so that they can bring that back."""
    return _overlaid(_withdrawn(old), new)


def _in_types_of(other: pa.Table, items: pa.Table) -> pa.Table:
    for name, kind in column_types(other).items():
        if name in items.column_names:
            items = items.set_column(items.column_names.index(name), name, as_type(items[name], kind))
    return items


def _listing(items: pa.Table, changes: pa.Table) -> pa.Table:
    """An update lists its items, even one of which it gives only the id."""
    available = pc.if_else(pc.and_(_has(changes, items), is_bare(items)), True, items["available"])
    return items.set_column(items.column_names.index("available"), "available", available)


def _withdrawn(items: pa.Table) -> pa.Table:
    return items.select(["item_id", "available"]).filter(pc.invert(items["available"]))


def _overlaid(items: pa.Table, changes: pa.Table) -> pa.Table:
    """An empty cell changes nothing."""
    added = changes.filter(pc.invert(_has(items, changes)))
    items = pa.concat_tables([items, added], promote_options="permissive")
    matching = changes.take(pc.index_in(items["item_id"], changes["item_id"].combine_chunks()))
    return pa.table(
        {
            name: pc.coalesce(matching[name], items[name]) if name in changes.column_names else items[name]
            for name in items.column_names
        }
    )


def _has(table: pa.Table, items: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(items["item_id"], table["item_id"].combine_chunks())


def _differ(one: pa.ChunkedArray, other: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(one.type):  # which Arrow cannot compare
        one, other = as_type(one, "text"), as_type(other, "text")
    return pc.coalesce(pc.not_equal(one, other), pc.not_equal(one.is_null(), other.is_null()))


def _rows_differ(one: pa.Table, other: pa.Table) -> pa.ChunkedArray:
    return reduce(pc.or_, (_differ(one[name], other[name]) for name in one.column_names))

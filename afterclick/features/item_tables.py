"""Comparing and combining tables of items, which match by `item_id`."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.column_types import ColumnType, as_type, type_of
from afterclick.features.native.compiled import Array

ADDED_AT = "_added_at"  # when an item joined the live catalogue; no file can give a name that starts with _
_FEW = 0.05  # of the rows


def column_types(items: pa.Table) -> dict[str, ColumnType]:
    """The columns that describe an item, which leaves out the times of its row."""
    types = {name: type_of(items[name]) for name in items.column_names}
    return {name: kind for name, kind in types.items() if kind and name != ADDED_AT}


def has_items_file(items: pa.Table) -> bool:
    """Of a data set's own items. An item that a file lists is available unless it says otherwise."""
    return bool(pc.any(items["available"]).as_py())


def is_bare(items: pa.Table) -> Array:
    """Which rows hold nothing but an id."""
    empty = (items[name].is_null() for name in column_types(items) if name != "item_id")
    return np.asarray(reduce(pc.and_, empty).to_numpy())


def has(table: pa.Table, items: pa.Table) -> pa.ChunkedArray:
    """For each of the items, whether the table has it."""
    return pc.is_in(items["item_id"], table["item_id"].combine_chunks())


def matching(table: pa.Table, items: pa.Table) -> pa.Table:
    """For each of the items, the table's row, or an empty one."""
    return table.take(pc.index_in(items["item_id"], table["item_id"].combine_chunks()))


def differ(one: pa.ChunkedArray, other: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(one.type):  # which Arrow cannot compare
        if one.equals(other):
            return pa.chunked_array([np.zeros(len(one), bool)])
        one, other = as_type(one, "text"), as_type(other, "text")
    return pc.coalesce(pc.not_equal(one, other), pc.not_equal(one.is_null(), other.is_null()))


def changed_rows(before: pa.Table, after: pa.Table) -> pa.Table:
    """The rows of `after` that `before` lacks, or has otherwise."""
    before = matching(before, after)
    differences = (
        differ(before[name], after[name]) if name in before.column_names else after[name].is_valid()
        for name in after.column_names
    )
    return after.filter(reduce(pc.or_, differences))


def changed_places(before: pa.Table, after: pa.Table, column: str) -> Array:
    """Where a column of `after` is new. The first rows of `after` are of the same items as `before`."""
    old, new = (table[column] if column in table.column_names else None for table in (before, after))
    if old is None or new is None or old.type != new.type:
        return np.arange(0 if old is new else len(after))
    same = new[: len(old)]
    changed = np.zeros(0, np.int64) if same.equals(old) else np.flatnonzero(differ(old, same).to_numpy())
    return np.concatenate([changed, np.arange(len(old), len(new))])


def few_changed_places(before: pa.Table, after: pa.Table, columns: Iterable[str]) -> Array | None:
    """Where any of the columns is new. None if rows have moved, or so many changed that an index is stale."""
    if not after["item_id"][: len(before)].equals(before["item_id"]):
        return None
    places = np.unique(
        np.concatenate([changed_places(before, after, name) for name in ("item_id", *columns)])
    )
    return places if len(places) <= _FEW * len(before) else None


def in_types_of(other: pa.Table, items: pa.Table) -> pa.Table:
    for name, kind in column_types(other).items():
        if name in items.column_names:
            items = items.set_column(items.column_names.index(name), name, as_type(items[name], kind))
    return items


def overlaid(items: pa.Table, changes: pa.Table) -> pa.Table:
    """An empty cell changes nothing, and new items follow the others."""
    added = changes.filter(pc.invert(has(items, changes)))
    items = pa.concat_tables([items, added], promote_options="permissive")
    changes = matching(changes, items)
    return pa.table(
        {
            name: pc.coalesce(changes[name], items[name]) if name in changes.column_names else items[name]
            for name in items.column_names
        }
    )


def patched(items: pa.Table, rows: pa.Table) -> pa.Table:
    """These rows replace the items' own, or follow them. A column that they leave as it is is not copied."""
    found = pc.index_in(items["item_id"], rows["item_id"].combine_chunks())
    places, sources = np.flatnonzero(found.is_valid().to_numpy()), found.drop_null().to_numpy()
    added = np.setdiff1d(np.arange(len(rows)), sources)
    order = np.concatenate([np.arange(len(items)), len(items) + added])
    order[places] = len(items) + sources

    def column(field: pa.Field) -> pa.ChunkedArray:
        old, new = (
            table[field.name]
            if field.name in table.column_names
            else pa.chunked_array([pa.nulls(len(table), field.type)])
            for table in (items, rows)
        )
        if not old.take(places).equals(new.take(sources)):
            return pa.chunked_array([*old.chunks, *new.chunks], field.type).take(order)
        return pa.chunked_array([*old.chunks, *new.take(added).chunks], field.type) if len(added) else old

    return pa.table({field.name: column(field) for field in pa.unify_schemas([items.schema, rows.schema])})

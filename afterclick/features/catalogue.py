"""Items as rows of arrays."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.column_types import ColumnType, as_type, type_of
from afterclick.features.keys import NO_KEY, column_keys, keys_of
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.native.prefetch import prefetch
from afterclick.features.native.search import find_all, look_up

PADDING_ROW, UNKNOWN_ROW = 0, 1
RESERVED_ROWS = 2

ADDED_AT = "_added_at"  # when an item joined the live catalogue; no file can give a name that starts with _

# Side by side, so that describing an item is one read from memory.
_FACTS = np.dtype([("row", np.int64), ("attribute", np.int64), ("brand", np.int64), ("price", np.float64)])


class Items(NamedTuple):
    """What the kernels know of a list of items."""

    key: Array
    row: Array
    attribute: Array
    brand: Array
    price: Array  # NaN where there is none

    def split(self, count: int) -> tuple["Items", "Items"]:
        """The first so many, and the rest."""
        return Items(*[array[:count] for array in self]), Items(*[array[count:] for array in self])


def has_items_file(items: pa.Table) -> bool:
    """Of a data set's own items. An item that a file lists is available unless it says otherwise."""
    return bool(pc.any(items["available"]).as_py())


def is_bare(items: pa.Table) -> Array:
    """Which rows hold nothing but an id."""
    empty = [items[name].is_null().to_numpy() for name in column_types(items) if name != "item_id"]
    return np.asarray(np.logical_and.reduce(empty))


def column_types(items: pa.Table) -> dict[str, ColumnType]:
    """The columns that describe an item, which leaves out the times of its row."""
    types = {name: type_of(items[name]) for name in items.column_names}
    return {name: kind for name, kind in types.items() if kind and name != ADDED_AT}


class Catalogue:
    """A table of items, each found by its id. Rows 0 and 1 stand for no item and an unknown one."""

    def __init__(self, items: pa.Table, *, only_listed: bool | None = None) -> None:
        """With `only_listed`, retrieval leaves out the bare rows, of ids that only events have named.

        By default that holds if the table came from an items file.
        """
        self.table = items.combine_chunks()
        self.types = column_types(items)
        # By row. It is 0 for the items of the first catalogue, and in a data set.
        self.added_at: Array = np.zeros(len(self), np.int64)
        if ADDED_AT in items.column_names:
            self.added_at[RESERVED_ROWS:] = items[ADDED_AT].fill_null(0).to_numpy()
        self._keys: dict[str, Array] = {}
        self._facts: dict[str, Array] = {}
        keys = self.attribute_keys("item_id")[RESERVED_ROWS:]
        order = np.argsort(keys)
        self._sorted_keys, self._sorted_rows = frozen(keys[order]), frozen(order + RESERVED_ROWS)
        # An item that the catalogue does not know may still be ranked when a caller offers it.
        self.available: Array = np.concatenate([[False, True], items["available"].fill_null(True).to_numpy()])
        self.retrievable = self.available.copy()
        self.retrievable[UNKNOWN_ROW] = False
        self._only_listed = has_items_file(items) if only_listed is None else only_listed
        if self._only_listed:
            self.retrievable[RESERVED_ROWS:] &= ~is_bare(items)

    def __len__(self) -> int:
        return int(self.table.num_rows) + RESERVED_ROWS

    def rows(self, ids: Sequence[str]) -> Array:
        return self.rows_of_keys(keys_of(ids))

    def rows_of_keys(self, keys: Array) -> Array:
        return look_up(self._sorted_keys, self._sorted_rows, frozen(keys), PADDING_ROW, UNKNOWN_ROW)

    def describe(self, keys: Array, attribute: str) -> Items:
        if attribute not in self._facts:
            self._facts[attribute] = self._facts_by_key(attribute)
        return Items(keys := frozen(keys), *_described(self._sorted_keys, self._facts[attribute], keys))

    def _facts_by_key(self, attribute: str) -> Array:
        """The reserved rows, then the others in the order of their keys."""
        facts = np.empty(len(self), _FACTS)
        facts["row"] = rows = np.concatenate([np.arange(RESERVED_ROWS), self._sorted_rows])
        facts["attribute"] = self.attribute_keys(attribute)[rows]
        facts["brand"] = self.attribute_keys("brand")[rows]
        facts["price"] = np.concatenate([[np.nan] * RESERVED_ROWS, self.table["price"].to_numpy()])[rows]
        return facts

    def attribute_keys(self, column: str) -> Array:
        """Each row's key in a column, NO_KEY where the value or the whole column is missing."""
        if column not in self._keys:
            keys = np.full(len(self), NO_KEY)
            if column in self.table.column_names:
                keys[RESERVED_ROWS:] = column_keys(as_type(self.table[column], "text"))
            self._keys[column] = keys
        return self._keys[column]

    def values(self, column: str, rows: Iterable[int] | Array) -> list[Any]:
        positions = np.asarray(rows, np.int64) - RESERVED_ROWS
        if column not in self.table.column_names:
            return [None] * len(positions)
        return list(self.table[column].take(pa.array(positions, mask=positions < 0)).to_pylist())

    def ids(self, rows: Iterable[int] | Array) -> list[str]:
        return [item_id or "" for item_id in self.values("item_id", rows)]

    def including(self, item_ids: Iterable[str] | pa.Array | pa.ChunkedArray) -> "Catalogue":
        """This catalogue, with a bare row after the others for each item that it lacks."""
        is_arrow = isinstance(item_ids, pa.Array | pa.ChunkedArray)
        distinct = pc.unique(item_ids if is_arrow else pa.array(item_ids, pa.string())).drop_null()
        new = distinct.filter(self.rows_of_keys(column_keys(distinct)) == UNKNOWN_ROW).sort()
        if not len(new):
            return self
        bare = pa.table({"item_id": new.cast(self.table["item_id"].type)})
        return Catalogue(
            pa.concat_tables([self.table, bare], promote_options="default"), only_listed=self._only_listed
        )


@compiled
def _described(sorted_keys: Array, facts: Array, keys: Array) -> tuple[Array, Array, Array, Array]:
    rows, prices = np.empty(len(keys), np.int64), np.empty(len(keys))
    attributes, brands, places = np.empty_like(rows), np.empty_like(rows), np.empty_like(rows)
    find_all(sorted_keys, 0, len(sorted_keys), keys, places)
    for i, place in enumerate(places):
        places[i] = PADDING_ROW if keys[i] == NO_KEY else place + RESERVED_ROWS if place >= 0 else UNKNOWN_ROW
        prefetch(facts, places[i])
    for i, place in enumerate(places):
        item = facts[place]
        rows[i], attributes[i], brands[i], prices[i] = item.row, item.attribute, item.brand, item.price
    return rows, attributes, brands, prices

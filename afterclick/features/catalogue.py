"""Items as rows of arrays."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.column_types import as_type
from afterclick.features.item_history import ItemHistory
from afterclick.features.item_tables import ADDED_AT, changed_places, column_types, has_items_file, is_bare
from afterclick.features.keys import NO_KEY, column_keys, keys_of
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.native.prefetch import prefetch
from afterclick.features.native.search import find_all, look_up

PADDING_ROW, UNKNOWN_ROW = 0, 1
RESERVED_ROWS = 2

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


class Catalogue:
    """A table of items, each found by its id. Rows 0 and 1 stand for no item and an unknown one."""

    def __init__(
        self,
        items: pa.Table,
        *,
        only_listed: bool | None = None,
        history: pa.Table | None = None,
        earlier: "Catalogue | None" = None,
    ) -> None:
        """With `only_listed`, retrieval leaves out the bare rows, of ids that only events have named.

        By default that holds if the table came from an items file. Whatever an `earlier` version of the
        catalogue has worked out is taken over, as far as it still holds.
        """
        self.table = items.combine_chunks()
        self.types = column_types(items)
        # By row. It is 0 for the items of the first catalogue, and in a data set.
        self.added_at: Array = np.zeros(len(self), np.int64)
        if ADDED_AT in items.column_names:
            self.added_at[RESERVED_ROWS:] = items[ADDED_AT].fill_null(0).to_numpy()
        # An item that the catalogue does not know may still be ranked when a caller offers it.
        self.available: Array = np.concatenate([[False, True], items["available"].fill_null(True).to_numpy()])
        self.retrievable = self.available.copy()
        self.retrievable[UNKNOWN_ROW] = False
        self._only_listed = has_items_file(items) if only_listed is None else only_listed
        if self._only_listed:
            self.retrievable[RESERVED_ROWS:] &= ~is_bare(items)

        self._keys: dict[str, Array] = {}
        self._facts: dict[str, Array] = {}
        self._parts: dict[tuple[str, ...], Catalogue] = {}
        self._sorted_keys = self._sorted_rows = frozen([])
        if earlier and self.table["item_id"][: len(earlier.table)].equals(earlier.table["item_id"]):
            self._take_over(earlier)
        self._index_new_rows()

        self.history = ItemHistory()
        self._instant: int | None = None
        if history is not None:
            rows = self.rows_of_keys(column_keys(history["item_id"]))
            history, rows = history.filter(rows >= RESERVED_ROWS), rows[rows >= RESERVED_ROWS]
            self.history = ItemHistory.of(history, rows, len(self), only_listed=self._only_listed)

    def _index_new_rows(self) -> None:
        first = RESERVED_ROWS + len(self._sorted_keys)
        if len(keys := self.attribute_keys("item_id")[first:]):
            order = np.argsort(keys)
            places = np.searchsorted(self._sorted_keys, keys[order])
            self._sorted_keys = frozen(np.insert(self._sorted_keys, places, keys[order]))
            self._sorted_rows = frozen(np.insert(self._sorted_rows, places, order + first))

    def _take_over(self, earlier: "Catalogue") -> None:
        """Its rows are the first of ours."""
        self._sorted_keys, self._sorted_rows = earlier._sorted_keys, earlier._sorted_rows
        changed = cache(partial(changed_places, earlier.table, self.table))
        for column, keys in earlier._keys.copy().items():  # a request may be adding to these
            if column not in self.types:
                continue
            if len(places := changed(column)):
                keys = np.resize(keys, len(self))
                keys[places + RESERVED_ROWS] = column_keys(as_type(self.table[column].take(places), "text"))
            self._keys[column] = keys
        for columns, part in earlier._parts.copy().items() if len(earlier) == len(self) else ():
            has_same_stock = "available" not in columns or np.array_equal(part.retrievable, self.retrievable)
            if has_same_stock and not any(len(changed(column)) for column in columns):
                self._parts[columns] = part

    def only(self, *columns: str) -> "Catalogue":
        """The ids and these columns, as one object for as long as updates leave them and the rows alone.

        So what is cached by it outlives such updates. It has the masks only with the column `available`.
        """
        if columns not in self._parts:
            part, names = copy(self), [name for name in self.types if name in ("item_id", *columns)]
            part.table, part.types = self.table.select(names), {name: self.types[name] for name in names}
            part._keys = {name: keys for name, keys in self._keys.copy().items() if name in names}
            part._facts, part._parts = {}, {}
            if "available" not in columns:
                del part.available, part.retrievable
            self._parts.setdefault(columns, part)
        return self._parts[columns]

    def on_sale(self, rows: Array, times: Array | int) -> Array:
        """Whether each row could be retrieved at its instant. Where no record says, it is as it is today."""
        return self.history.on_sale(rows, times, self.retrievable[rows], self.retrievable[rows])

    def agrees_with(self, other: "Catalogue", columns: Iterable[str]) -> bool:
        """Whether it has the same rows, with the same values in these columns."""
        names = [name for name in {"item_id", *columns} if name in self.types or name in other.types]
        is_comparable = all(name in self.types and name in other.types for name in names)
        return is_comparable and self.table.select(names).equals(other.table.select(names))

    def at(self, instant: int) -> "Catalogue":
        """As a server held it then: what it describes, and what is on sale, are of that time."""
        then, on_sale = copy(self), self.on_sale(np.arange(len(self)), instant)
        then._instant = instant
        if not np.array_equal(on_sale, self.retrievable):
            then.retrievable, then.available = on_sale, self.available | on_sale
            then._parts = {
                columns: part for columns, part in self._parts.items() if "available" not in columns
            }
        return then

    def __len__(self) -> int:
        return int(self.table.num_rows) + RESERVED_ROWS

    def rows(self, ids: Sequence[str]) -> Array:
        return self.rows_of_keys(keys_of(ids))

    def rows_of_keys(self, keys: Array) -> Array:
        return look_up(self._sorted_keys, self._sorted_rows, frozen(keys), PADDING_ROW, UNKNOWN_ROW)

    def describe(self, keys: Array, attribute: str) -> Items:
        if attribute not in self._facts:
            self._facts[attribute] = self._facts_by_key(attribute)
        items = Items(keys := frozen(keys), *_described(self._sorted_keys, self._facts[attribute], keys))
        return items if self._instant is None else self.as_of(items, attribute, self._instant)

    def as_of(self, items: Items, attribute: str, times: Array | int) -> Items:
        """Items that `describe` gave, each as it was at its instant."""
        facts = zip((attribute, "brand", "price"), items[2:], strict=True)
        return Items(*items[:2], *(self.history.at(name, items.row, times, newest) for name, newest in facts))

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
        items = pa.concat_tables([self.table, bare], promote_options="default")
        return Catalogue(items, only_listed=self._only_listed, earlier=self)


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

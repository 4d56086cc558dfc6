"""Looking up what a catalogue's items were like at earlier instants. Serving has no need of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.column_types import as_type
from afterclick.data.item_history import FOREVER, HISTORY, NOT_KNOWN
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array

LIVE_FROM = b"live_from"  # in a history's metadata

_NOT_KNOWN = -1


class ColumnHistory:
    """The earlier values of one column, by catalogue row and then oldest first."""

    def __init__(self, rows: Array, until: Array, values: Array, size: int) -> None:
        self.instants, ranks = np.unique(until, return_inverse=True)
        places = rows * len(self.instants) + ranks  # a row and an instant as one number
        order = np.argsort(places, kind="stable")
        self._places, self.rows, self.until, self.values = (a[order] for a in (places, rows, until, values))
        self._last_change = np.full(size, -FOREVER)
        np.maximum.at(self._last_change, rows, until)

    def find(self, rows: Array, times: Array | int) -> tuple[Array, Array]:
        """Which of these rows changed after their instant, and the values that those had."""
        is_earlier = self._last_change[rows] > times
        ranks = np.searchsorted(self.instants, np.broadcast_to(times, rows.shape)[is_earlier], "right")
        places = rows[is_earlier].astype(np.int64) * len(self.instants) + ranks
        return is_earlier, self.values[np.searchsorted(self._places, places)]


@dataclass(frozen=True)
class ItemHistory:
    columns: Mapping[str, ColumnHistory] = field(default_factory=dict)  # of keys, but for price and available
    live_from: int = FOREVER  # from when on it is the live catalogue's, which knows what was on sale
    table: pa.Table = field(default_factory=HISTORY.empty_table)

    @classmethod
    def of(cls, table: pa.Table, rows: Array, size: int, *, only_listed: bool) -> Self:
        """`rows` has the catalogue row of each of the table's items."""
        columns = {}
        for name in pc.unique(table["column"]).to_pylist():
            is_own = pc.equal(table["column"], name).to_numpy()
            values = _values(name, table["value"].filter(is_own), only_listed)
            columns[name] = ColumnHistory(rows[is_own], table["until"].to_numpy()[is_own], values, size)
        return cls(columns, int((table.schema.metadata or {}).get(LIVE_FROM, FOREVER)), table)

    def at(self, column: str, rows: Array, times: Array | int, newest: Array) -> Array:
        """The values of these rows, each at its instant, given their newest."""
        if column not in self.columns:
            return newest
        values, (is_earlier, earlier) = newest.copy(), self.columns[column].find(rows, times)
        values[is_earlier] = earlier
        return values

    def earlier_text(self, column: str) -> pa.Array:
        """The distinct values that a column has had."""
        return pc.unique(self.table["value"].filter(pc.equal(self.table["column"], column)))

    def changes_after(self, instant: int, *columns: str) -> int:
        """At how many later instants something changes in these columns, or by default in any."""
        chosen = (self.columns[name].instants for name in self.columns if name in columns or not columns)
        return sum(len(each) - int(np.searchsorted(each, instant, "right")) for each in chosen)

    def on_sale(self, rows: Array, times: Array | int, newest: Array, presumed: Array | bool) -> Array:
        """Whether each row could be retrieved at its instant. Where no record says, it is as `presumed`."""
        usual = np.where(times >= self.live_from, newest.astype(np.int8), np.int8(_NOT_KNOWN))
        states = self.at("available", rows, times, usual)
        return np.where(states == _NOT_KNOWN, presumed, states > 0)

    def stock_changes(self, start: int, stop: int) -> Array:
        """The rows whose availability changes after one instant and up to another."""
        if (stock := self.columns.get("available")) is None:
            return np.zeros(0, np.int64)
        return np.asarray(stock.rows[(start < stock.until) & (stock.until <= stop)])


def _values(column: str, text: pa.ChunkedArray, only_listed: bool) -> Array:
    if column == "price":
        return np.asarray(as_type(text, "number").to_numpy())
    if column == "available":
        states = as_type(text, "boolean").fill_null(not only_listed).to_numpy().astype(np.int8)
        return np.where(pc.equal(text, NOT_KNOWN).fill_null(False).to_numpy(), np.int8(_NOT_KNOWN), states)
    return column_keys(text)

"""The catalogue's columns as rules read them: which items have a value, and an item's values."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.errors import InputError
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.keys import NO_KEY, column_keys
from afterclick.features.native.compiled import Array
from afterclick.retrieval.cache import while_alive

GROUP = "group_id"
_indexed = {GROUP}  # the columns that this process has needed


class ColumnIndex(NamedTuple):
    """A column's values in order, each with its row, so that a lookup reads only the rows that match."""

    values: Array  # keys of text, else floats
    rows: Array
    has_digits: bool  # false for text of which none is a whole number

    def between(self, lowest: Array, highest: Array) -> list[Array]:
        """The rows in each of some ranges, ends included."""
        starts, stops = self.values.searchsorted(lowest), self.values.searchsorted(highest, "right")
        return [self.rows[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def index_of(catalogue: Catalogue, column: str) -> ColumnIndex:
    _indexed.add(column)
    return _index(catalogue.only(column), column)


def prepare_indexes(catalogue: Catalogue) -> None:
    """Index a new catalogue as the last one was, so that no request has to."""
    for column in _indexed & catalogue.types.keys():
        index_of(catalogue, column)


@while_alive
def _index(catalogue: Catalogue, column: str) -> ColumnIndex:
    cells, rows = catalogue.table[column].combine_chunks(), np.arange(catalogue.table.num_rows)
    if column == "available":
        cells = cells.fill_null(True)
    if pa.types.is_list(cells.type):
        cells, rows = pc.list_flatten(cells), pc.list_parent_indices(cells).to_numpy()
    if is_text := pa.types.is_string(cells.type):
        values = column_keys(cells)
        filled = np.flatnonzero(values != NO_KEY)
    else:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        filled = np.flatnonzero(~np.isnan(values))
    order = filled[np.argsort(values[filled], kind="stable")]
    has_digits = not (is_text and len(filled)) or pc.any(pc.ascii_is_decimal(cells)).as_py()
    return ColumnIndex(values[order], (rows[order] + RESERVED_ROWS).astype(np.int32), has_digits)


def check_column(catalogue: Catalogue, column: str, path: str) -> None:
    """`path` is where the user named it."""
    if column not in catalogue.types:
        nearest = get_close_matches(column[:64], catalogue.types, n=1)
        hint = f" Did you mean {nearest[0]}?" if nearest else ""
        raise InputError(f"{path}: the catalogue has no column {column[:64]!r}.{hint}")


def field_values(catalogue: Catalogue, columns: Sequence[str], rows: Array) -> list[dict[str, Any]]:
    """For each row. The catalogue holds every number as a float, but a typed client needs 3 to stay 3."""
    values = {column: catalogue.values(column, rows) for column in columns}
    return [{column: _whole(cells[at]) for column, cells in values.items()} for at in range(len(rows))]


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value

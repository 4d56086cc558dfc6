"""Running totals as the rows of a crowd view's Feast source, sorted by source, target and time."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from afterclick.data.schema import INSTANT
from afterclick.feature_repo.layout import SOURCE, TARGET, TIME
from afterclick.features.compiled import Array, compiled, frozen, inlined
from afterclick.features.ordering import order_by, ranks

_PLACE = (SOURCE, TARGET, TIME)

Places = tuple[Array, Array, Array]


def running_totals(parts: Iterable[pa.Table]) -> pa.Table:
    """Deltas, in any order, added up over time."""
    deltas = pa.concat_tables(parts, promote_options="permissive")
    order = order_by(*(ranks(deltas[name]) for name in _PLACE))
    return _table(deltas, *_accumulated(order, *_arrays(deltas)))


def added(totals: Sequence[pa.Table]) -> pa.Table:
    """The running totals of all the users, from those of separate groups of them."""
    if len(totals) == 1:
        return totals[0]
    first, second = added(totals[: len(totals) // 2]), added(totals[len(totals) // 2 :])
    return _table(first, *_merged(*_arrays(first), *_arrays(second)))


def count_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in _PLACE]


def _arrays(table: pa.Table) -> tuple[Places, Array]:
    sources, targets, times = (frozen(table[name].cast(pa.int64())) for name in _PLACE)
    return (sources, targets, times), np.column_stack([table[name] for name in count_columns(table)])


def _table(like: pa.Table, places: Array, totals: Array, size: int) -> pa.Table:
    sources, targets, times = places[:, :size]
    columns = [sources, targets, pa.array(times, INSTANT), *totals[:, :size]]
    return pa.table(columns, [*_PLACE, *count_columns(like)])


@inlined
def _place(places: Places, row: int) -> tuple[int, int, int]:
    return places[0][row], places[1][row], places[2][row]


@compiled
def _accumulated(order: Array, places: Places, deltas: Array) -> tuple[Array, Array, int]:
    """Without a branch on what it reads, so that the processor can fetch many rows at once."""
    width = deltas.shape[1]
    entries, totals = np.empty((3, len(order)), np.int64), np.empty((width, len(order)), np.int64)
    size, last, so_far = 0, (-1, -1, -1), np.zeros(width, np.int64)
    for row in order:
        place = _place(places, row)
        same_pair = (place[0] == last[0]) & (place[1] == last[1])
        size += not (same_pair & (place[2] == last[2]))
        entries[0, size - 1], entries[1, size - 1], entries[2, size - 1] = last = place
        for column in range(width):
            totals[column, size - 1] = so_far[column] = so_far[column] * same_pair + deltas[row, column]
    return entries, totals, size


@compiled
def _merged(left: Places, left_totals: Array, right: Places, right_totals: Array) -> tuple[Array, Array, int]:
    lefts, rights = len(left[0]), len(right[0])
    entries = np.empty((3, lefts + rights), np.int64)
    totals = np.empty((left_totals.shape[1], lefts + rights), np.int64)
    size = i = j = 0
    while i < lefts or j < rights:
        is_left = j == rights or (i < lefts and _place(left, i) <= _place(right, j))
        place = _place(left, i) if is_left else _place(right, j)
        i += is_left
        j += j < rights and _place(right, j) == place
        entries[0, size], entries[1, size], entries[2, size] = place
        # The last row taken from each side still holds, if it is of this pair.
        has_left = i > 0 and _place(left, i - 1)[:2] == place[:2]
        has_right = j > 0 and _place(right, j - 1)[:2] == place[:2]
        for column in range(len(totals)):
            from_left = left_totals[i - 1, column] if has_left else 0
            totals[column, size] = from_left + (right_totals[j - 1, column] if has_right else 0)
        size += 1
    return entries, totals, size

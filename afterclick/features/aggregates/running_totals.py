"""Running totals as the rows of a aggregate view's Feast source, sorted by source, target and time."""

import numpy as np
import pyarrow as pa

from afterclick.data.schema import INSTANT
from afterclick.features.aggregates.views import SOURCE, TARGET, TIME
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.native.ordering import order_by, ranks

_PLACE = (SOURCE, TARGET, TIME)


def running_totals(deltas: pa.Table) -> pa.Table:
    """Deltas, in any order, added up over time."""
    order, names = order_by(*(ranks(deltas[name]) for name in _PLACE)), count_columns(deltas)
    counts = np.column_stack([deltas[name] for name in names])
    sources, targets, times = (frozen(deltas[name]) for name in _PLACE)
    entries, totals = _accumulated(order, sources, targets, times, counts)
    sources, targets, times = entries
    return pa.table([sources, targets, pa.array(times, INSTANT), *totals], [*_PLACE, *names])


def count_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in _PLACE]


@compiled
def _accumulated(
    order: Array, sources: Array, targets: Array, times: Array, deltas: Array
) -> tuple[Array, Array]:
    """Without a branch on what it reads, so that the processor can fetch many rows at once."""
    width = deltas.shape[1]
    entries, totals = np.empty((3, len(order)), np.int64), np.empty((width, len(order)), np.int64)
    size, last, so_far = 0, (-1, -1, -1), np.zeros(width, np.int64)
    for row in order:
        place = sources[row], targets[row], times[row]
        same_pair = (place[0] == last[0]) & (place[1] == last[1])
        size += not (same_pair & (place[2] == last[2]))
        entries[0, size - 1], entries[1, size - 1], entries[2, size - 1] = last = place
        for column in range(width):
            totals[column, size - 1] = so_far[column] = so_far[column] * same_pair + deltas[row, column]
    return entries[:, :size], totals[:, :size]

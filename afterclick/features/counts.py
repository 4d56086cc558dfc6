"""Running totals for pairs of keys, which can be read as of any past refresh."""

from typing import NamedTuple

from afterclick.features.compiled import Array, inlined
from afterclick.features.keys import find


class CountTable(NamedTuple):
    """Sources own sorted runs of targets; each such pair owns a run of entries, one for every change."""

    sources: Array
    source_starts: Array
    targets: Array
    target_starts: Array
    times: Array  # the end of the refresh interval that brought the change
    totals: Array  # entries × the view's columns


@inlined
def pairs_of(table: CountTable, source: int) -> tuple[int, int]:
    """The range of pairs that have this source."""
    at = find(table.sources, 0, len(table.sources), source)
    return (table.source_starts[at], table.source_starts[at + 1]) if at >= 0 else (0, 0)


@inlined
def entry_as_of(times: Array, start: int, stop: int, instant: int) -> int:
    """The last entry in times[start:stop] that is no later than an instant, or -1."""
    # Most instants asked for are recent, so gallop back from the end before bisecting.
    low, step = stop, 1
    while low > start and times[low - 1] > instant:
        stop, low, step = low - 1, max(start, low - step), 2 * step
    while low < stop:
        middle = (low + stop) // 2
        if times[middle] <= instant:
            low = middle + 1
        else:
            stop = middle
    return low - 1 if low > start else -1


@inlined
def entry_of(table: CountTable, pairs: tuple[int, int], target: int, instant: int) -> int:
    """The entry that holds a target's totals at an instant, or -1."""
    pair = find(table.targets, pairs[0], pairs[1], target)
    if pair < 0:
        return -1
    return entry_as_of(table.times, table.target_starts[pair], table.target_starts[pair + 1], instant)


@inlined
def total(totals: Array, entry: int, column: int) -> int:
    return totals[entry, column] if entry >= 0 else 0

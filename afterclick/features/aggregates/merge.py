"""Building count tables from deltas, adding to them, and dropping their past."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from afterclick.clock import DAY
from afterclick.data.schema import INSTANT
from afterclick.features.aggregates.count_table import CountTable, pairs_of, total
from afterclick.features.aggregates.running_totals import count_columns
from afterclick.features.aggregates.views import SOURCE, TARGET, TIME
from afterclick.features.native.compiled import Array, compiled, frozen, inlined

_NEVER = 2**63 - 1

Run = tuple[int, int]  # the start and stop of what is left of a sorted run


def count_table(totals: pa.Table) -> CountTable:
    """Index rows that are in the order `running_totals` gives."""
    sources, targets = totals[SOURCE].to_numpy(), totals[TARGET].to_numpy()
    target_starts = _run_starts(sources, targets)
    times = totals[TIME].cast(INSTANT).cast(pa.int64()).to_numpy()
    counts = np.column_stack([totals[name].to_numpy() for name in count_columns(totals)])
    sources, targets = sources[target_starts[:-1]], targets[target_starts[:-1]]
    source_starts = _run_starts(sources)
    return CountTable(
        *map(frozen, (sources[source_starts[:-1]], source_starts, targets, target_starts, times, counts))
    )


def rows_of(table: CountTable, columns: Sequence[str]) -> pa.Table:
    """What `count_table` would index as this table."""
    sources = np.repeat(table.sources, np.diff(table.target_starts[table.source_starts]))
    targets = np.repeat(table.targets, np.diff(table.target_starts))
    place = {SOURCE: sources, TARGET: targets, TIME: pa.array(table.times, INSTANT)}
    return pa.table(place | dict(zip(columns, table.totals.T, strict=True)))


def added(tables: Sequence[CountTable]) -> CountTable:
    """The sum of the tables, with all its past."""
    if len(tables) == 1:
        return tables[0]
    half = len(tables) // 2
    return combined(added(tables[:half]), added(tables[half:]), np.iinfo(np.int64).min)


def subtracted(table: CountTable, part: CountTable, columns: Sequence[str]) -> CountTable:
    """The table less a part of it, and without the entries and pairs that only the part had.

    An item may have changed its attributes since it was counted, so no total is let fall, or go below zero.
    A pair that remains keeps its first entry, since a compacted table no longer knows its second.
    """
    if not len(table.times):
        return table
    totals = table.totals.copy()
    for source, first, stop in zip(
        part.sources.tolist(), part.source_starts, part.source_starts[1:], strict=False
    ):
        low, high = pairs_of(table, source)
        for pair in range(first, stop):
            at = low + np.searchsorted(table.targets[low:high], part.targets[pair])
            if at < high and table.targets[at] == part.targets[pair]:
                entries, own = (
                    slice(*table.target_starts[at : at + 2]),
                    slice(*part.target_starts[pair : pair + 2]),
                )
                so_far = np.searchsorted(part.times[own], table.times[entries], "right")
                left = totals[entries] - part.totals[own][so_far - 1] * (so_far > 0)[:, None]
                totals[entries] = np.minimum.accumulate(left[::-1])[::-1].clip(0)
    is_kept = np.ones(len(totals), bool)
    is_kept[1:] = (totals[1:] != totals[:-1]).any(axis=1)
    is_kept[table.target_starts[:-1]] = totals[table.target_starts[1:] - 1].any(axis=1)
    return count_table(rows_of(table._replace(totals=totals), columns).filter(is_kept))


def combined(old: CountTable, new: CountTable, horizon: int, *, daily_from: int = _NEVER) -> CountTable:
    """The sum of two tables, without the entries that no read at the horizon or later can reach.

    With `daily_from`, it can also be read at each midnight from then on, and each pair keeps its first entry.
    """
    # NumPy allocates, as it asks for huge pages. What is not needed is never touched.
    scratch = [np.empty((len(a) + len(b), *a.shape[1:]), np.int64) for a, b in zip(old, new, strict=True)]
    sources, pairs, entries = _combine(old, new, horizon, daily_from, CountTable(*scratch))
    sizes = sources, sources + 1, pairs, pairs + 1, entries, entries
    return CountTable(*(frozen(array[:size]) for array, size in zip(scratch, sizes, strict=True)))


@compiled
def _combine(
    old: CountTable, new: CountTable, horizon: int, daily_from: int, out: CountTable
) -> tuple[int, int, int]:
    """Merges sources, each source's targets and each pair's times. Returns how many of each it wrote."""
    sources = pairs = entries = 0
    out.source_starts[0] = out.target_starts[0] = 0
    old_sources, new_sources = (0, len(old.sources)), (0, len(new.sources))
    while _any_left(old_sources, new_sources):
        out.sources[sources] = source = _least(old.sources, old_sources, new.sources, new_sources)
        old_sources, old_pairs = _take(old.sources, old.source_starts, old_sources, source)
        new_sources, new_pairs = _take(new.sources, new.source_starts, new_sources, source)
        while _any_left(old_pairs, new_pairs):
            out.targets[pairs] = target = _least(old.targets, old_pairs, new.targets, new_pairs)
            old_pairs, old_entries = _take(old.targets, old.target_starts, old_pairs, target)
            new_pairs, new_entries = _take(new.targets, new.target_starts, new_pairs, target)
            entries = _add_entries(old, old_entries, new, new_entries, horizon, daily_from, out, entries)
            pairs += 1
            out.target_starts[pairs] = entries
        sources += 1
        out.source_starts[sources] = pairs
    return sources, pairs, entries


@inlined
def _add_entries(
    old: CountTable,
    old_run: Run,
    new: CountTable,
    new_run: Run,
    horizon: int,
    daily_from: int,
    out: CountTable,
    size: int,
) -> int:
    """Append one pair's entries to the `size` that are written, and return the new size."""
    fixed, old_entry, new_entry = size + (daily_from != _NEVER), -1, -1
    while _any_left(old_run, new_run):
        time = _least(old.times, old_run, new.times, new_run)
        if _is_next(old.times, old_run, time):
            old_entry, old_run = old_run[0], (old_run[0] + 1, old_run[1])
        if _is_next(new.times, new_run, time):
            new_entry, new_run = new_run[0], (new_run[0] + 1, new_run[1])
        if size <= fixed or time > horizon:
            size += 1
        else:  # it replaces the one before, unless that ends a day
            size += time > daily_from and (time - 1) // DAY != (out.times[size - 1] - 1) // DAY
        out.times[size - 1] = time
        for column in range(out.totals.shape[1]):
            both = total(old.totals, old_entry, column) + total(new.totals, new_entry, column)
            out.totals[size - 1, column] = both
    return size


@inlined
def _any_left(one: Run, other: Run) -> bool:
    return one[0] < one[1] or other[0] < other[1]


@inlined
def _least(keys: Array, run: Run, other_keys: Array, other: Run) -> int:
    is_first = other[0] == other[1] or (run[0] < run[1] and keys[run[0]] < other_keys[other[0]])
    return int(keys[run[0]] if is_first else other_keys[other[0]])


@inlined
def _is_next(keys: Array, run: Run, key: int) -> bool:
    return run[0] < run[1] and keys[run[0]] == key


@inlined
def _take(keys: Array, starts: Array, run: Run, key: int) -> tuple[Run, Run]:
    """The rest of the run after the key, and the run that the key owns, which is empty if it is not next."""
    if _is_next(keys, run, key):
        return (run[0] + 1, run[1]), (starts[run[0]], starts[run[0] + 1])
    return run, (0, 0)


def _run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins, and where the last ends."""
    is_edge = np.ones(len(columns[0]) + 1, bool)
    is_edge[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_edge)

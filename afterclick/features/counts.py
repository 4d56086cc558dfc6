"""Running totals for pairs of keys, which can be read as of any past refresh."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from afterclick.data.schema import INSTANT
from afterclick.feature_repo.layout import SOURCE, TARGET, TIME
from afterclick.features.compiled import Array, frozen, inlined
from afterclick.features.keys import find
from afterclick.features.sql import query

_PLACE = (SOURCE, TARGET, TIME)


class CountTable(NamedTuple):
    """Sources own sorted runs of targets; each such pair owns a run of entries, one for every change."""

    sources: Array
    source_starts: Array
    targets: Array
    target_starts: Array
    times: Array  # the end of the refresh interval that brought the change
    totals: Array  # entries × the view's columns


def running_totals(parts: Iterable[pa.Table]) -> pa.Table:
    """Deltas added up over time: the rows of a crowd view's Feast source."""
    deltas = pa.concat_tables(parts, promote_options="permissive")
    sums = ", ".join(f"sum({name})::BIGINT AS {name}" for name in _count_columns(deltas))
    place = ", ".join(_PLACE)
    table = query(f"SELECT {place}, {sums} FROM deltas GROUP BY ALL ORDER BY {place}", deltas=deltas)
    starts = _run_starts(table[SOURCE].to_numpy(), table[TARGET].to_numpy())
    columns = {SOURCE: table[SOURCE], TARGET: table[TARGET], TIME: table[TIME].cast(INSTANT)}
    for name in _count_columns(table):
        so_far = np.concatenate([[0], np.cumsum(table[name].to_numpy())])
        columns[name] = so_far[1:] - np.repeat(so_far[starts[:-1]], np.diff(starts))
    return pa.table(columns)


def count_table(totals: pa.Table) -> CountTable:
    """Index rows that are in the order `running_totals` gives."""
    sources, targets = totals[SOURCE].to_numpy(), totals[TARGET].to_numpy()
    target_starts = _run_starts(sources, targets)
    pair_sources = sources[target_starts[:-1]]
    source_starts = _run_starts(pair_sources)
    return CountTable(
        sources=frozen(pair_sources[source_starts[:-1]]),
        source_starts=frozen(source_starts),
        targets=frozen(targets[target_starts[:-1]]),
        target_starts=frozen(target_starts),
        times=frozen(totals[TIME].cast(INSTANT).cast(pa.int64()).to_numpy()),
        totals=frozen(np.column_stack([totals[name].to_numpy() for name in _count_columns(totals)])),
    )


def needed_from(table: CountTable, horizon: int) -> Array:
    """Which entries a read at the horizon or later can reach."""
    needed = np.ones(len(table.times), bool)
    needed[:-1] = table.times[1:] > horizon
    needed[table.target_starts[1:] - 1] = True
    return needed


def as_deltas(table: CountTable, columns: tuple[str, ...], keep: Array) -> pa.Table:
    """The kept entries as deltas. An entry that is left out goes into the next kept one of its pair."""
    pair = np.repeat(np.arange(len(table.targets)), np.diff(table.target_starts))[keep]
    totals = table.totals[keep]
    deltas = np.diff(totals, axis=0, prepend=0)
    firsts = _run_starts(pair)[:-1]
    deltas[firsts] = totals[firsts]
    sources = np.repeat(table.sources, np.diff(table.source_starts))
    place = {SOURCE: sources[pair], TARGET: table.targets[pair], TIME: table.times[keep]}
    return pa.table(place | dict(zip(columns, deltas.T, strict=True)))


def _count_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name not in _PLACE]


def _run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins, and where the last ends."""
    is_edge = np.ones(len(columns[0]) + 1, bool)
    is_edge[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_edge)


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

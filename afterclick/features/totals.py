"""Building count tables from deltas, adding to them, and dropping their past."""

import numpy as np
import pyarrow as pa

from afterclick.data.schema import INSTANT
from afterclick.feature_repo.layout import SOURCE, TARGET, TIME
from afterclick.features.compiled import Array, compiled, frozen
from afterclick.features.counts import CountTable, pairs_of
from afterclick.features.keys import find
from afterclick.features.running import count_columns, running_totals


def count_table(totals: pa.Table) -> CountTable:
    """Index rows that are in the order `running_totals` gives."""
    sources, targets = totals[SOURCE].to_numpy(), totals[TARGET].to_numpy()
    target_starts = _run_starts(sources, targets)
    times = totals[TIME].cast(INSTANT).cast(pa.int64()).to_numpy()
    counts = np.column_stack([totals[name].to_numpy() for name in count_columns(totals)])
    return _indexed(sources[target_starts[:-1]], targets[target_starts[:-1]], target_starts, times, counts)


def _indexed(sources: Array, targets: Array, target_starts: Array, times: Array, totals: Array) -> CountTable:
    """From each pair's source and target."""
    source_starts = _run_starts(sources)
    return CountTable(
        *map(frozen, (sources[source_starts[:-1]], source_starts, targets, target_starts, times, totals))
    )


def since(table: CountTable, horizon: int, *, keep_first: bool = False) -> CountTable:
    """Without the entries that no read at the horizon or later can reach."""
    keep = np.ones(len(table.times), bool)
    keep[:-1] = table.times[1:] > horizon
    keep[table.target_starts[1:] - 1] = True
    keep[table.target_starts[:-1]] |= keep_first
    starts = np.concatenate([[0], np.cumsum(keep)])[table.target_starts]
    times, totals = table.times[keep], table.totals.compress(keep, axis=0)
    return table._replace(target_starts=frozen(starts), times=frozen(times), totals=frozen(totals))


def with_deltas(table: CountTable, deltas: pa.Table) -> CountTable:
    """Only the pairs that change are added up again; the others are copied around them."""
    columns = tuple(count_columns(deltas))
    changed = np.zeros(len(table.targets) + 1, bool)  # the last stands for pairs that are new
    changed[_pair_numbers(table, frozen(deltas[SOURCE]), frozen(deltas[TARGET]))] = True
    touched = as_deltas(table, columns, np.repeat(changed[:-1], np.diff(table.target_starts)))
    return _merged(table, count_table(running_totals([touched, deltas])))


@compiled
def _pair_numbers(table: CountTable, sources: Array, targets: Array) -> Array:
    numbers = np.empty(len(sources), np.int64)
    for i in range(len(sources)):
        start, stop = pairs_of(table, sources[i])
        numbers[i] = find(table.targets, start, stop, targets[i])
    return numbers


def _merged(old: CountTable, new: CountTable) -> CountTable:
    """The pairs of both tables. Where both have one, the new table's entries stand."""
    sources = np.concatenate([np.repeat(table.sources, np.diff(table.source_starts)) for table in (old, new)])
    targets = np.concatenate([old.targets, new.targets])
    starts = np.concatenate([old.target_starts[:-1], new.target_starts + len(old.times)])
    pairs = _merge_order(sources, targets, len(old.targets))
    lengths = starts[pairs + 1] - starts[pairs]
    target_starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = np.repeat(starts[pairs] - target_starts[:-1], lengths) + np.arange(target_starts[-1])
    times, totals = (
        np.concatenate(both).take(entries, axis=0) for both in zip(old[4:], new[4:], strict=True)
    )
    return _indexed(sources[pairs], targets[pairs], target_starts, times, totals)


@compiled
def _merge_order(sources: Array, targets: Array, split: int) -> Array:
    """The order of two sorted runs of pairs that meet at `split`. The second run wins a tie."""
    order, old, new, count = np.empty(len(sources), np.int64), 0, split, 0
    while old < split or new < len(sources):
        if new == len(sources) or (
            old < split and (sources[old], targets[old]) < (sources[new], targets[new])
        ):
            order[count], old = old, old + 1
        else:
            old += old < split and sources[old] == sources[new] and targets[old] == targets[new]
            order[count], new = new, new + 1
        count += 1
    return order[:count]


def as_deltas(table: CountTable, columns: tuple[str, ...], keep: Array) -> pa.Table:
    """The kept entries as deltas. An entry that is left out goes into the next kept one of its pair."""
    pair = np.repeat(np.arange(len(table.targets)), np.diff(table.target_starts))[keep]
    totals = table.totals[keep]
    deltas = np.diff(totals, axis=0, prepend=0)
    firsts = _run_starts(pair)[:-1]
    deltas[firsts] = totals[firsts]
    sources = table.sources[np.searchsorted(table.source_starts, pair, "right") - 1]
    place = {SOURCE: sources, TARGET: table.targets[pair], TIME: table.times[keep]}
    return pa.table(place | dict(zip(columns, deltas.T, strict=True)))


def _run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins, and where the last ends."""
    is_edge = np.ones(len(columns[0]) + 1, bool)
    is_edge[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_edge)

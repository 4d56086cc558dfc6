"""Running totals for pairs of keys, which can be read as of any past refresh."""

from typing import NamedTuple

import numpy as np

from afterclick.features.native.compiled import Array, inlined, nested
from afterclick.features.native.groups import Groups, slot_of
from afterclick.features.native.prefetch import prefetch
from afterclick.features.native.search import find, find_all, first_guess

_SCAN_ADVANTAGE = 16  # reading this many of a source's targets in order costs about one search among them
_KEYS_PER_LINE = 8  # of the processor's cache
_HEAD_START = 1024  # targets; the processor fetches the rest of a long scan by itself


class CountTable(NamedTuple):
    """Sources own sorted runs of targets; each such pair owns a run of entries, one for every change."""

    sources: Array
    source_starts: Array
    targets: Array
    target_starts: Array
    times: Array  # the end of the refresh interval that brought the change
    totals: Array  # entries × the view's columns


class Matches(NamedTuple):
    """The pairs that a table has between some sources and some keys, source by source."""

    places: Array  # of each source in the table, or -1
    starts: Array  # of each source's matches, and the end of the last
    numbers: Array  # of the key
    firsts: Array  # the pair's first entry
    entries: Array  # the one with its totals at the instant asked for, or -1


@nested
def scratch_for_matches(sources: int, keys: int) -> Matches:
    """A source has at most one match for each key, but a scan first notes up to all of its targets."""
    found = np.empty((3, (sources + _SCAN_ADVANTAGE) * keys), np.int64)
    return Matches(np.empty(sources, np.int64), np.zeros(sources + 1, np.int64), found[0], found[1], found[2])


@inlined
def pairs_of(table: CountTable, source: int) -> tuple[int, int]:
    """The range of pairs that have this source."""
    at = find(table.sources, 0, len(table.sources), source)
    return (table.source_starts[at], table.source_starts[at + 1]) if at >= 0 else (0, 0)


@inlined
def entry_as_of(times: Array, start: int, stop: int, instant: int) -> int:
    """The last entry in times[start:stop] that is no later than an instant, or -1."""
    if start < stop and times[stop - 1] <= instant:  # as for nearly every live request
        return stop - 1
    low = start
    while low < stop:
        middle = (low + stop) >> 1
        if times[middle] <= instant:
            low = middle + 1
        else:
            stop = middle
    return low - 1 if low > start else -1


@inlined
def total(totals: Array, entry: int, column: int) -> int:
    return totals[entry, column] if entry >= 0 else 0


@inlined
def fill_entries(
    table: CountTable, source: int, groups: Groups, as_of: int, scratch: Matches, out: Array
) -> None:
    """Two rows by distinct key: its pair's first entry, and its entry at an instant. Either may be -1."""
    _, _, numbers, firsts, entries = scratch
    start, stop = pairs_of(table, source)
    _ask_for(table.targets, start, stop, groups.distinct)
    count = _pairs_among(table.targets, start, stop, groups, numbers, firsts)
    _find_entries(table, scratch, count, as_of)
    out[0][: len(groups.distinct)] = out[1][: len(groups.distinct)] = -1
    for i in range(count):
        out[0, numbers[i]], out[1, numbers[i]] = firsts[i], entries[i]


@inlined
def fill_matches(table: CountTable, sources: Array, groups: Groups, as_of: int, out: Matches) -> None:
    """A large table is not in the processor's cache, so each loop asks for all that the next will read."""
    all_sources, source_starts, targets, _, _, _ = table
    places, starts, numbers, pairs, _ = out
    find_all(all_sources, 0, len(all_sources), sources, places)
    for place in places:
        if place >= 0:
            _ask_for(targets, source_starts[place], source_starts[place + 1], groups.distinct)

    count = 0
    for i, place in enumerate(places):
        if place >= 0:
            start, stop = source_starts[place], source_starts[place + 1]
            count += _pairs_among(targets, start, stop, groups, numbers[count:], pairs[count:])
        starts[i + 1] = count
    _find_entries(table, out, count, as_of)


@inlined
def _find_entries(table: CountTable, matches: Matches, count: int, as_of: int) -> None:
    """Until now, each match has its pair in place of its first entry."""
    _, _, _, target_starts, times, totals = table
    pairs, firsts, entries = matches.firsts, matches.firsts, matches.entries
    for i in range(count):
        prefetch(target_starts, pairs[i])
    for i in range(count):
        firsts[i], entries[i] = target_starts[pairs[i]], target_starts[pairs[i] + 1] - 1
    for i in range(count):
        prefetch(times, entries[i])
        prefetch(totals, entries[i])
    for i in range(count):
        entries[i] = entry_as_of(times, firsts[i], entries[i] + 1, as_of)


@inlined
def _is_worth_scanning(start: int, stop: int, keys: Array) -> bool:
    return stop - start <= _SCAN_ADVANTAGE * len(keys)


@inlined
def _ask_for(targets: Array, start: int, stop: int, keys: Array) -> None:
    """Prefetch what `_pairs_among` reads first."""
    if _is_worth_scanning(start, stop, keys):
        for pair in range(start, min(stop + _KEYS_PER_LINE - 1, start + _HEAD_START), _KEYS_PER_LINE):
            prefetch(targets, pair)
    else:
        for key in keys:
            prefetch(targets, first_guess(start, stop, key))


@inlined
def _pairs_among(targets: Array, start: int, stop: int, groups: Groups, numbers: Array, pairs: Array) -> int:
    """Write down which of the keys are in targets[start:stop], and where. Returns how many are.

    A row is always written, and kept by adding a condition to the count: a branch would be mispredicted.
    """
    slots, sieve, keys, _ = groups
    count = likely = 0
    if _is_worth_scanning(start, stop, keys):
        for pair in range(np.uint64(start), np.uint64(stop)):  # unsigned, so not checked for being negative
            pairs[np.uint64(likely)] = pair
            likely += sieve[np.uint64(targets[pair] & (len(sieve) - 1))]
        for pair in pairs[:likely]:
            number = slots[slot_of(slots, keys, targets[pair])]
            numbers[count], pairs[count] = number, pair
            count += number >= 0
    else:
        find_all(targets, start, stop, keys, pairs)
        for number, pair in enumerate(pairs[: len(keys)]):
            numbers[count], pairs[count] = number, pair
            count += pair >= 0
    return count

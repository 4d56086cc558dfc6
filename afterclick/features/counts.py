"""Running totals for pairs of keys, which can be read as of any past refresh."""

from typing import NamedTuple

import numpy as np

from afterclick.features.compiled import Array, inlined, nested
from afterclick.features.groups import Groups, slot_of
from afterclick.features.prefetch import prefetch
from afterclick.features.search import find, find_all, first_guess

_SCAN_ADVANTAGE = 16  # reading this many of a source's targets in order costs about one search among them
_KEYS_PER_LINE = 8  # of the processor's cache
_HEAD_START = 1024  # targets; the processor fetches the rest of a long scan by itself

# What is found out about each match: its key's number, its pair, and that pair's first and current entries.
_NUMBER, _PAIR, _FIRST, _ENTRY = range(4)


class CountTable(NamedTuple):
    """Sources own sorted runs of targets; each such pair owns a run of entries, one for every change."""

    sources: Array
    source_starts: Array
    targets: Array
    target_starts: Array
    times: Array  # the end of the refresh interval that brought the change
    totals: Array  # entries × the view's columns


class Views(NamedTuple):
    """A crowd's tables, in a form that a kernel can take."""

    item_stats: CountTable
    attribute_stats: CountTable
    brand_stats: CountTable
    trigger_stats: CountTable
    trigger_attribute_stats: CountTable
    transition: CountTable
    complementary: CountTable
    popularity: CountTable


class Matches(NamedTuple):
    """The pairs that a table has between some sources and some keys, source by source."""

    starts: Array  # of each source's matches, and the end of the last
    numbers: Array  # of the key
    entries: Array  # the one with the pair's totals at the instant asked for, or -1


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


@nested
def entries_of(table: CountTable, source: int, groups: Groups, as_of: int) -> tuple[Array, Array]:
    """For each distinct key, its pair's first entry and its entry at an instant, which may be -1."""
    start, stop = pairs_of(table, source)
    found = np.empty((4, _ask_for(table.targets, start, stop, groups.distinct)), np.int64)
    count = _pairs_among(table.targets, start, stop, groups, found, 0)
    _find_entries(table, found, count, as_of)
    by_number = np.full((2, len(groups.distinct)), -1)
    for i in range(count):
        number = found[_NUMBER, i]
        by_number[0, number], by_number[1, number] = found[_FIRST, i], found[_ENTRY, i]
    return by_number[0], by_number[1]


@nested
def matches(table: CountTable, sources: Array, groups: Groups, as_of: int) -> Matches:
    """A large table is not in the processor's cache, so each step asks for all that the next will read."""
    places, starts = np.empty(len(sources), np.int64), np.zeros(len(sources) + 1, np.int64)
    found = np.empty((4, _find_sources(table, sources, groups.distinct, places)), np.int64)
    count = _find_pairs(table, places, groups, found, starts)
    _find_entries(table, found, count, as_of)
    return Matches(starts, found[_NUMBER][:count], found[_ENTRY][:count])


@inlined
def _find_sources(table: CountTable, sources: Array, keys: Array, places: Array) -> int:
    """Fill in each source's place, or -1. Returns how much room their matches need."""
    find_all(table.sources, 0, len(table.sources), sources, places)
    room = 0
    for place in places:
        if place >= 0:
            room += _ask_for(table.targets, table.source_starts[place], table.source_starts[place + 1], keys)
    return room


@inlined
def _find_pairs(table: CountTable, places: Array, groups: Groups, found: Array, starts: Array) -> int:
    count = 0
    for i, place in enumerate(places):
        if place >= 0:
            start, stop = table.source_starts[place], table.source_starts[place + 1]
            count += _pairs_among(table.targets, start, stop, groups, found, count)
        starts[i + 1] = count
    return count


@inlined
def _find_entries(table: CountTable, found: Array, count: int, as_of: int) -> None:
    _, _, _, target_starts, times, totals = table
    pairs, firsts, entries = found[_PAIR], found[_FIRST], found[_ENTRY]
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
def _ask_for(targets: Array, start: int, stop: int, keys: Array) -> int:
    """Prefetch what `_pairs_among` reads first, and say how much room it needs."""
    if _is_worth_scanning(start, stop, keys):
        for pair in range(start, min(stop + _KEYS_PER_LINE - 1, start + _HEAD_START), _KEYS_PER_LINE):
            prefetch(targets, pair)
        return stop - start
    for key in keys:
        prefetch(targets, first_guess(start, stop, key))
    return len(keys)


@inlined
def _pairs_among(targets: Array, start: int, stop: int, groups: Groups, found: Array, at: int) -> int:
    """Write down which of the keys are in targets[start:stop], and where. Returns how many are.

    A row is always written, and kept by adding a condition to the count: a branch would be mispredicted.
    """
    slots, sieve, keys, _ = groups
    numbers, pairs = found[_NUMBER][at:], found[_PAIR][at:]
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

"""Running totals for pairs of keys, which can be read as of any past refresh."""

from typing import NamedTuple

import numpy as np

from afterclick.features.compiled import Array, inlined, nested
from afterclick.features.keys import Groups, find, find_all, first_guess, slot_of
from afterclick.features.prefetch import prefetch
from afterclick.features.scratch import Scratch, empty, full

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
    firsts: Array  # the pair's first entry
    entries: Array  # the one with its totals at the instant asked for, or -1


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
def entries_of(
    scratch: Scratch, table: CountTable, source: int, groups: Groups, as_of: int
) -> tuple[Array, Array]:
    """For each distinct key, its pair's first entry and its entry at an instant, which may be -1."""
    _, numbers, firsts, entries = matches(
        scratch, table, full(scratch, (1,), source, np.int64), groups, as_of
    )
    by_number = full(scratch, (2, len(groups.distinct)), -1, np.int64)
    for i, number in enumerate(numbers):
        by_number[0, number], by_number[1, number] = firsts[i], entries[i]
    return by_number[0], by_number[1]


@nested
def matches(scratch: Scratch, table: CountTable, sources: Array, groups: Groups, as_of: int) -> Matches:
    """A large table is not in the processor's cache, so each loop asks for all that the next will read."""
    all_sources, source_starts, targets, target_starts, times, totals = table
    places = empty(scratch, (len(sources),), np.int64)
    find_all(all_sources, 0, len(all_sources), sources, places)
    room = 0
    for place in places:
        if place >= 0:
            room += _ask_for(targets, source_starts[place], source_starts[place + 1], groups.distinct)

    found, starts = empty(scratch, (3, room), np.int64), empty(scratch, (len(sources) + 1,), np.int64)
    starts[0] = count = 0
    numbers, pairs, entries = found[0], found[1], found[2]
    for i, place in enumerate(places):
        if place >= 0:
            start, stop = source_starts[place], source_starts[place + 1]
            count += _pairs_among(targets, start, stop, groups, numbers[count:], pairs[count:])
        starts[i + 1] = count

    firsts = pairs
    for i in range(count):
        prefetch(target_starts, pairs[i])
    for i in range(count):
        firsts[i], entries[i] = target_starts[pairs[i]], target_starts[pairs[i] + 1] - 1
    for i in range(count):
        prefetch(times, entries[i])
        prefetch(totals, entries[i])
    for i in range(count):
        entries[i] = entry_as_of(times, firsts[i], entries[i] + 1, as_of)
    return Matches(starts, numbers[:count], firsts[:count], entries[:count])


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

"""Ids as 63-bit hashes, which any process can compute without sharing a dictionary."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from afterclick.features.compiled import Array, compiled, frozen, inlined, nested
from afterclick.features.prefetch import prefetch

NO_KEY = 0  # a missing id or attribute
ANY = 1  # counts over all ids

_KEY_RANGE = float(2**63)
_NO_HASH = bytes(8)
_HASH = np.dtype(">u8")
_GUESSES = 3  # each leaves about the square root of the last one's error
_SEARCHES_AT_ONCE = 256
_SLOTS_PER_KEY, _SIEVE_PER_KEY = 8, 64


class Groups(NamedTuple):
    """Some keys, with each distinct one numbered. ANY is always there, as number 0."""

    slots: Array  # a hash table of numbers, -1 where empty
    sieve: Array  # indexed by a key's low bits; false for nearly every key that is not here
    distinct: Array  # by number
    numbers: Array  # of each key


def keys_of(ids: Sequence[str]) -> Array:
    """The empty string stands for a missing id."""
    return keys_of_encoded(map(str.encode, ids))


def keys_of_encoded(ids: Iterable[bytes]) -> Array:
    hashes = b"".join([xxh3_64_digest(name) if name else _NO_HASH for name in ids])
    return frozen((np.frombuffer(hashes, _HASH) >> 1).view(np.int64))


def key_of(name: str | None) -> int:
    return xxh3_64_intdigest(name.encode()) >> 1 if name else NO_KEY


def column_keys(column: pa.Array | pa.ChunkedArray) -> Array:
    """The keys of an Arrow column, hashing each distinct value once."""
    encoded = pa.chunked_array(column).cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return frozen(keys_of(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()])


@inlined
def find(keys: Array, start: int, stop: int, key: int) -> int:
    """Where a key is in the sorted keys[start:stop], or -1. Hashes are uniform, so a few guesses do."""
    return _find_from(keys, start, stop, key, first_guess(start, stop, key))


@inlined
def first_guess(start: int, stop: int, key: int) -> int:
    return min(start + int(key * ((stop - start) / _KEY_RANGE)), stop - 1)


@inlined
def _find_from(keys: Array, start: int, stop: int, key: int, guess: int) -> int:
    density = (stop - start) / _KEY_RANGE
    while start < stop:
        guess = min(max(guess, start), stop - 1)
        found = keys[guess]
        if found == key:
            return guess
        if found < key:
            start = guess + 1
        else:
            stop = guess
        guess += int((key - found) * density)
    return -1


@inlined
def find_all(keys: Array, start: int, stop: int, wanted: Array, places: Array) -> None:
    """`find` for each wanted key. The searches advance together, so that their waits for memory overlap."""
    density = (stop - start) / _KEY_RANGE
    for first in range(0, len(wanted), _SEARCHES_AT_ONCE):
        some, guesses = wanted[first : first + _SEARCHES_AT_ONCE], places[first:]
        for i, key in enumerate(some):
            guesses[i] = first_guess(start, stop, key)
            prefetch(keys, guesses[i])
        for _ in range(_GUESSES if start < stop else 0):
            for i, key in enumerate(some):
                guess = guesses[i] + int((key - keys[np.uint64(guesses[i])]) * density)
                guesses[i] = min(max(guess, start), stop - 1)
                prefetch(keys, guesses[i])
        for i, key in enumerate(some):
            guesses[i] = _find_from(keys, start, stop, key, guesses[i])


@compiled
def look_up(sorted_keys: Array, values: Array, keys: Array, missing: int, unknown: int) -> Array:
    """The value of each key: `missing` for NO_KEY, and `unknown` for one that is not there."""
    result = np.empty(len(keys), np.int64)
    find_all(sorted_keys, 0, len(sorted_keys), keys, result)
    for i, key in enumerate(keys):
        result[i] = missing if key == NO_KEY else values[result[i]] if result[i] >= 0 else unknown
    return result


@inlined
def slot_of(slots: Array, distinct: Array, key: int) -> int:
    """The slot that holds this key's number, or the empty one where it would go."""
    slot = key & (len(slots) - 1)
    while slots[slot] >= 0 and distinct[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@nested
def grouped(keys: Array, final_key: int) -> Groups:
    """The keys, and one more after them."""
    slots = np.full(_power_of_two(_SLOTS_PER_KEY * (len(keys) + 1)), -1, np.int32)
    distinct, numbers = np.empty(len(keys) + 2, np.int64), np.empty(len(keys) + 1, np.int32)
    count = _number(keys, final_key, slots, distinct, numbers)
    sieve = np.zeros(_power_of_two(_SIEVE_PER_KEY * count), np.bool_)
    for number in range(count):
        sieve[distinct[number] & (len(sieve) - 1)] = True
    return Groups(slots, sieve, distinct[:count], numbers)


@inlined
def _number(keys: Array, final_key: int, slots: Array, distinct: Array, numbers: Array) -> int:
    """Returns how many distinct keys there are."""
    slots[ANY], distinct[0], count = 0, ANY, 1
    for i in range(len(numbers)):
        key = keys[i] if i < len(keys) else final_key
        slot = slot_of(slots, distinct, key)
        if slots[slot] < 0:
            slots[slot], distinct[count] = count, key
            count += 1
        numbers[i] = slots[slot]
    return count


@inlined
def _power_of_two(at_least: int) -> int:
    size = 1
    while size < at_least:
        size *= 2
    return size

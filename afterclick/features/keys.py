"""Ids as 63-bit hashes, which any process can compute without sharing a dictionary."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from afterclick.features.compiled import Array, compiled, frozen, inlined

NO_KEY = 0  # a missing id or attribute
ANY = 1  # counts over all ids

# A hash table of numbers (-1 where empty), the distinct keys by number, and each key's number.
Groups = tuple[Array, Array, Array]

_KEY_RANGE = float(2**63)
_EMPTY = xxh3_64_intdigest(b"") >> 1


def keys_of(ids: Sequence[str]) -> Array:
    """The empty string stands for a missing id."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
    keys = (hashes >> np.uint64(1)).view(np.int64)
    keys[keys == _EMPTY] = NO_KEY
    return frozen(keys)


def key_of(name: str | None) -> int:
    return xxh3_64_intdigest(name.encode()) >> 1 if name else NO_KEY


def column_keys(column: pa.Array | pa.ChunkedArray) -> Array:
    """The keys of an Arrow column, hashing each distinct value once."""
    encoded = pa.chunked_array(column).cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return frozen(keys_of(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()])


@inlined
def find(keys: Array, start: int, stop: int, key: int) -> int:
    """Where a key is in the sorted keys[start:stop], or -1. Hashes are uniform, so a few guesses do."""
    density = (stop - start) / _KEY_RANGE
    guess = start + int(key * density)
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


@compiled
def look_up(sorted_keys: Array, values: Array, keys: Array, missing: int, unknown: int) -> Array:
    """The value of each key: `missing` for NO_KEY, and `unknown` for one that is not there."""
    result = np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        at = find(sorted_keys, 0, len(sorted_keys), key)
        result[i] = missing if key == NO_KEY else values[at] if at >= 0 else unknown
    return result


@inlined
def slot_of(table: Array, distinct: Array, key: int) -> int:
    """The slot that holds this key in a table from `number_distinct`, or the empty one where it would go."""
    slot = key & (len(table) - 1)
    while table[slot] >= 0 and distinct[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled
def number_distinct(keys: Array) -> Groups:
    size = 16
    while size < 8 * len(keys):
        size *= 2
    table = np.full(size, -1, np.int32)
    distinct, numbers, count = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for i, key in enumerate(keys):
        slot = slot_of(table, distinct, key)
        if table[slot] < 0:
            table[slot], distinct[count] = count, key
            count += 1
        numbers[i] = table[slot]
    return table, distinct[:count], numbers

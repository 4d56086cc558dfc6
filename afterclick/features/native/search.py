"""Finding keys among sorted ones."""

import numpy as np

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array, compiled, inlined
from afterclick.features.native.prefetch import prefetch

_KEY_RANGE = float(2**63)
_GUESSES = 3  # each leaves about the square root of the last one's error
_SEARCHES_AT_ONCE = 256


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

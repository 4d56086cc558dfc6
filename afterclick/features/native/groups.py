"""Numbering the distinct keys of one request, so that each is looked up once."""

from typing import NamedTuple

import numpy as np

from afterclick.features.keys import ANY
from afterclick.features.native.compiled import Array, inlined, nested

_SLOTS_PER_KEY, _SIEVE_PER_KEY = 8, 64


class Groups(NamedTuple):
    """Some keys, with each distinct one numbered. ANY is always there, as number 0."""

    slots: Array  # a hash table of numbers, -1 where empty
    sieve: Array  # indexed by a key's low bits; false for nearly every key that is not here
    distinct: Array  # by number
    numbers: Array  # of each key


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

"""Which items a request returned, as a Bloom filter that is small enough to travel in its id.

It never denies an item that was returned, and the less room it has, the more others it lets pass.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

_MOST_BYTES_PER_ITEM = 3  # one other item in 100,000 passes
_FEWEST_BITS_PER_ITEM = 4  # one in seven passes; a weaker filter is not worth its room
# Odd numbers, each of which turns an item's hash into another. Ids that were given out depend on them.
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, n, 2**64) for n in range(1, 17)], np.uint64)


def filter_of(item_ids: Sequence[str], room: int) -> bytes:
    """The number of probes, then the bits, in at most `room` bytes. Empty if that is too few."""
    items = max(len(item_ids), 1)
    bits = 8 * min(room - 1, _MOST_BYTES_PER_ITEM * items)
    if bits < _FEWEST_BITS_PER_ITEM * items:
        return b""
    probes, is_set = int(bits / items * math.log(2)), np.zeros(bits, bool)
    is_set[_positions(item_ids, probes, bits)] = True
    return bytes([probes]) + np.packbits(is_set).tobytes()


def passes(content: bytes, item_ids: Sequence[str]) -> list[bool]:
    """Whether each item may be in the filter. All may be in an empty one."""
    if not content:
        return [True] * len(item_ids)
    is_set = np.unpackbits(np.frombuffer(content, np.uint8, offset=1))
    return list(np.min(is_set[_positions(item_ids, content[0], len(is_set))], axis=1) > 0)


def _positions(item_ids: Sequence[str], probes: int, bits: int) -> NDArray[np.uint64]:
    hashes = np.frombuffer(b"".join([xxh3_64_digest(item_id.encode()) for item_id in item_ids]), "<u8")
    return np.asarray((hashes[:, None] * _MULTIPLIERS[:probes] >> np.uint64(32)) % np.uint64(bits))

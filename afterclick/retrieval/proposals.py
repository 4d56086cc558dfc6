"""Items that are proposed for each of some requests, and adding up their shares."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from afterclick.features.native.compiled import Array, compiled, frozen, inlined, nested


class Proposals(NamedTuple):
    """An item may come several times in a request, and its shares then add up."""

    offsets: Array  # R+1
    rows: Array
    shares: Array

    @classmethod
    def of(cls, offsets: Array, rows: Array, shares: Array) -> Self:
        return cls(frozen(offsets), frozen(rows, np.int32), frozen(shares, np.float32))

    @classmethod
    def of_matrices(cls, rows: Array, shares: Array) -> Self:
        """A row of each for each request."""
        return cls.of(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel(), shares.ravel())

    @classmethod
    def joined(cls, parts: Sequence["Proposals"]) -> Self:
        """All that these propose for the same requests."""
        offsets, rows, shares = zip(*parts, strict=True)
        return cls.of(*_interleaved(np.stack(offsets), np.concatenate(rows), np.concatenate(shares)))

    def best(self, count: int, allowed: Array, excluded: Array) -> tuple[Array, Array]:
        """R×count rows and their total shares, largest first and then zeros.

        `excluded` has some rows for each request.
        """
        return _best(self, count, frozen(allowed, bool), frozen(excluded, np.int32))

    def scaled(self, weights: Array | float) -> Self:
        """By one number, or by one for each request."""
        by_entry = weights if isinstance(weights, float) else weights.repeat(np.diff(self.offsets))
        return self.of(self.offsets, self.rows, self.shares * by_entry)


@nested
def row_table(entries: int) -> tuple[Array, Array]:
    """A hash table from rows to sums, which is at most half full."""
    size = 16
    while size < 2 * entries:
        size *= 2
    return np.zeros(size, np.int32), np.zeros(size, np.float32)


@inlined
def row_slot(table: Array, row: int) -> int:
    """Where a row is, or the empty slot where it would go."""
    slot = (row * 2654435761 >> 12) & (len(table) - 1)
    while table[slot] and table[slot] != row:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled
def _interleaved(offsets: Array, rows: Array, shares: Array) -> tuple[Array, Array, Array]:
    """From one part after another to one request after another."""
    out_rows, out_shares, size = np.empty_like(rows), np.empty_like(shares), 0
    firsts = np.cumsum(offsets[:, -1]) - offsets[:, -1]
    for request in range(offsets.shape[1] - 1):
        for part, first in enumerate(firsts):
            for at in range(first + offsets[part, request], first + offsets[part, request + 1]):
                out_rows[size], out_shares[size] = rows[at], shares[at]
                size += 1
    return offsets.sum(0), out_rows, out_shares


@compiled
def _best(proposals: Proposals, count: int, allowed: Array, excluded: Array) -> tuple[Array, Array]:
    best = np.zeros((len(excluded), count), np.int32)
    totals = np.zeros(best.shape, np.float32)
    for request in range(len(best)):
        start, stop = proposals.offsets[request], proposals.offsets[request + 1]
        table, sums = row_table(stop - start)
        slots, distinct = np.empty(stop - start, np.int64), 0
        for at in range(start, stop):
            row = proposals.rows[at]
            if row and allowed[row] and not _is_among(row, excluded[request]):
                slot = row_slot(table, row)
                slots[distinct] = slot
                distinct += table[slot] == 0
                table[slot] = row
                sums[slot] += proposals.shares[at]
        for place, chosen in enumerate(largest(sums[slots[:distinct]], count)):
            best[request, place], totals[request, place] = table[slots[chosen]], sums[slots[chosen]]
    return best, totals


@inlined
def _is_among(row: int, rows: Array) -> bool:
    found = False
    for other in rows:
        found |= other == row
    return found


@nested
def largest(values: Array, count: int) -> Array:
    """The places of up to `count` of the largest values, largest first. They may not be negative."""
    # Such floats sort as their bits do, so a coarse histogram of those finds where to stop.
    bins = values.view(np.uint32) >> 21
    sizes = np.zeros(1024, np.int32)
    for each in bins:
        sizes[each] += 1
    lowest, enough = len(sizes), 0
    while lowest and enough < count:
        lowest -= 1
        enough += sizes[lowest]
    places = np.flatnonzero(bins >= lowest)
    return places[np.argsort(-values[places], kind="mergesort")[:count]]

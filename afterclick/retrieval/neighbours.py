"""Sparse matrices from an item to its neighbours: building them, storing them and reading their rows."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.retrieval.proposals import Proposals, largest, row_slot, row_table
from afterclick.retrieval.source import Rows, Weights

Matrix: TypeAlias = sparse.csr_array


def shares(matrix: Matrix, prior: float) -> Matrix:
    """Each row over its sum plus a prior, so that a row's first few counts do not look certain."""
    return scaled(matrix, 1 / (matrix.sum(1) + prior))


def scaled(matrix: Matrix, by_row: Array | float = 1, by_column: Array | float = 1) -> Matrix:
    rows, columns = np.broadcast_to(by_row, matrix.shape[0]), np.broadcast_to(by_column, matrix.shape[1])
    values = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * columns[matrix.indices]
    return Matrix((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def strongest(matrix: Matrix, count: int) -> Matrix:
    """Only the largest entries of each row."""
    kept = _is_among_largest(frozen(matrix.indptr), frozen(matrix.data, np.float32), count)
    starts = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return Matrix((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)


def stored(**matrices: Matrix) -> Weights:
    weights = {}
    for name, matrix in matrices.items():
        weights[f"{name}.starts"] = matrix.indptr.astype(np.int64)
        weights[f"{name}.rows"] = matrix.indices.astype(np.int32)
        weights[f"{name}.shares"] = matrix.data.astype(np.float32)
    return weights


class Neighbours(NamedTuple):
    """A matrix as the kernels read it."""

    starts: Array  # of each row
    stops: Array
    columns: Array  # of each entry
    values: Array

    @classmethod
    def of_matrix(cls, matrix: Matrix) -> Self:
        starts = frozen(matrix.indptr)
        return cls(starts[:-1], starts[1:], frozen(matrix.indices, np.int32), frozen(matrix.data, np.float32))

    @classmethod
    def of_stored(cls, weights: Weights, name: str, rows: Rows) -> Self:
        """In the rows of today's catalogue."""
        starts, neighbours, values = (weights[f"{name}.{part}"] for part in ("starts", "rows", "shares"))
        own = frozen(starts[rows.learnt]), frozen(starts[rows.learnt + 1])
        return cls(*own, frozen(rows.today[neighbours], np.int32), frozen(values, np.float32))

    def of(self, seeds: Proposals) -> Proposals:
        """For each request, the weighted rows of its seeds."""
        return Proposals.of(*_rows_of(self, seeds))

    def shares(self, seeds: Proposals, offsets: Array, items: Array) -> Array:
        """Each candidate's total share in the proposals of its request's seeds."""
        if not len(self.values):  # as for orders in a log of clicks
            return np.zeros(len(items), np.float32)
        return _shares(self, seeds, frozen(offsets), frozen(items, np.int32))


@compiled
def _rows_of(matrix: Neighbours, seeds: Proposals) -> tuple[Array, Array, Array]:
    starts, stops, columns, values = matrix
    firsts = np.zeros(len(seeds.rows) + 1, np.int64)
    for place, seed in enumerate(seeds.rows):
        firsts[place + 1] = firsts[place] + stops[seed] - starts[seed]
    found, found_shares, size = np.empty(firsts[-1], np.int32), np.empty(firsts[-1], np.float32), 0
    for place, seed in enumerate(seeds.rows):
        for entry in range(starts[seed], stops[seed]):
            found[size], found_shares[size] = columns[entry], values[entry] * seeds.shares[place]
            size += 1
    return firsts[seeds.offsets], found, found_shares


@compiled
def _shares(matrix: Neighbours, seeds: Proposals, offsets: Array, items: Array) -> Array:
    starts, stops, columns, values = matrix
    found = np.empty(len(items), np.float32)
    for request in range(len(offsets) - 1):
        candidates = items[offsets[request] : offsets[request + 1]]
        table, sums = row_table(2 * len(candidates))  # sparse, since nearly every neighbour is a miss
        slots = np.empty(len(candidates), np.int32)
        for i, row in enumerate(candidates):
            slots[i] = row_slot(table, row)
            table[slots[i]] = row
        for place in range(seeds.offsets[request], seeds.offsets[request + 1]):
            seed, weight = seeds.rows[place], seeds.shares[place]
            for entry in range(starts[seed], stops[seed]):
                slot = row_slot(table, columns[entry])
                sums[slot] += values[entry] * weight * (table[slot] != 0)
        found[offsets[request] : offsets[request + 1]] = sums[slots]
    return found


@compiled
def _is_among_largest(starts: Array, values: Array, count: int) -> Array:
    kept = np.ones(len(values), np.bool_)
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        if stop - start > count:
            kept[start:stop] = False
            kept[start + largest(values[start:stop], count)] = True
    return kept

"""Sparse matrices from an item to its neighbours: building them, storing them and reading their rows."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.table import Features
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


class Neighbours:
    """A stored matrix, in the rows of today's catalogue."""

    def __init__(self, weights: Weights, name: str, rows: Rows) -> None:
        starts, neighbours, values = (weights[f"{name}.{part}"] for part in ("starts", "rows", "shares"))
        self._matrix = (
            frozen(starts[rows.learnt]),
            frozen(starts[rows.learnt + 1]),
            frozen(rows.today[neighbours], np.int32),
            frozen(values, np.float32),
        )

    def of(self, seeds: Array, weights: Array) -> Proposals:
        return rows_of(self._matrix, seeds, weights)

    def shares(self, seeds: Array, weights: Array, features: Features) -> Array:
        """Each candidate's total share in the proposals of its request's seeds."""
        if not len(self._matrix[-1]):  # as for orders in a log of clicks
            return np.zeros(len(features.items), np.float32)
        seeds, weights = frozen(seeds, np.int32), frozen(weights, np.float32)
        return _shares(
            *self._matrix, seeds, weights, frozen(features.offsets), frozen(features.items, np.int32)
        )


def rows_of(matrix: tuple[Array, Array, Array, Array], seeds: Array, weights: Array) -> Proposals:
    """For each request, the weighted rows of its seeds. The matrix is its rows' starts and stops, then its
    entries' columns and values."""
    return Proposals.of(*_rows_of(*matrix, frozen(seeds, np.int32), frozen(weights, np.float32)))


@compiled
def _rows_of(
    starts: Array, stops: Array, columns: Array, values: Array, seeds: Array, weights: Array
) -> tuple[Array, Array, Array]:
    offsets = np.zeros(len(seeds) + 1, np.int64)
    for request in range(len(seeds)):
        offsets[request + 1] = offsets[request]
        for seed in seeds[request]:
            offsets[request + 1] += stops[seed] - starts[seed]
    found, found_shares, size = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32), 0
    for request in range(len(seeds)):
        for place, seed in enumerate(seeds[request]):
            for entry in range(starts[seed], stops[seed]):
                found[size], found_shares[size] = columns[entry], values[entry] * weights[request, place]
                size += 1
    return offsets, found, found_shares


@compiled
def _shares(
    starts: Array,
    stops: Array,
    columns: Array,
    values: Array,
    seeds: Array,
    weights: Array,
    offsets: Array,
    items: Array,
) -> Array:
    found = np.empty(len(items), np.float32)
    for request in range(len(seeds)):
        candidates = items[offsets[request] : offsets[request + 1]]
        table, sums = row_table(2 * len(candidates))  # sparse, since nearly every neighbour is a miss
        slots = np.empty(len(candidates), np.int32)
        for i, row in enumerate(candidates):
            slots[i] = row_slot(table, row)
            table[slots[i]] = row
        for place, seed in enumerate(seeds[request]):
            for entry in range(starts[seed], stops[seed]):
                slot = row_slot(table, columns[entry])
                sums[slot] += values[entry] * weights[request, place] * (table[slot] != 0)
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

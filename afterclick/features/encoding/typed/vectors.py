"""A vector is cut down to its principal components, so a candidate costs the same however long it is."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from afterclick.data.column_types import lengths_of, usual_length
from afterclick.features.encoding.typed.coder import Coder, Encoded, Seen, no_fields, shares
from afterclick.features.native.compiled import Array
from afterclick.features.spec import Place

COMPARED, DENSE = 64, 32  # components that cosines are taken over, and that are features themselves
_SAMPLE = 10_000  # of each place's vectors, for finding the components
_ROWS_AT_ONCE = 2048
_LARGEST = 1e30  # leaves room for sums in a float32
_NEGLIGIBLE = 1e-9  # a component with this share of the first one's variance is rounding error

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Vectors(Encoded):
    points: Array  # N×D components; zeros, which is the mean, where there is no vector
    norms: Array  # 0 where there is none

    def dense(self, rows: Array) -> Array:
        return np.column_stack([self.norms[rows] > 0, self.points[rows, :DENSE]])

    def likeness(self, rows: Array, requests: Array, others: Self, seeds: Array, weights: Array) -> Array:
        seed_norms, norms = others.norms[seeds], self.norms[rows]
        weights, has_seeds = shares(weights, seed_norms > 0)
        weights = weights / np.where(seed_norms > 0, seed_norms, 1)
        queries = (others.points[seeds] * weights[:, :, None]).sum(axis=1)
        # Unlike a matrix product, this rounds the same whatever else is in the batch.
        products = np.einsum("ij,ij->i", self.points.take(rows, 0), queries.take(requests, 0))
        return np.asarray(products / np.where((norms > 0) & has_seeds[requests], norms, np.nan))


class VectorCoder(Coder):
    """Items, users and context share the components. Each is centred on its own mean."""

    reads, encoded = "list of numbers", Vectors

    @classmethod
    def fit(cls, seen: Mapping[Place, Seen], min_count: int) -> Self:
        samples = {place: cls.values(_sample(column.cells)) for place, column in seen.items()}
        length = usual_length(np.concatenate([lengths_of(sample) for sample in samples.values()]))
        means, covariance = {}, np.zeros((length, length))
        for place, sample in samples.items():
            matrix = _present(sample, length)[1]
            mean = means[f"mean.{place}"] = matrix.sum(axis=0) / max(len(matrix), 1)
            centred = matrix - mean
            covariance += centred.T @ centred / max(len(matrix), 1)
        variances, axes = np.linalg.eigh(covariance)
        kept = np.flatnonzero(variances > _NEGLIGIBLE * variances.max(initial=0))[::-1][:COMPARED]
        return cls({"axes": np.ascontiguousarray(axes[:, kept]), **means})

    def encode(self, place: Place, cells: pa.ChunkedArray) -> Vectors:
        axes, mean = self.learnt["axes"], self.learnt[f"mean.{place}"]
        points, norms = np.zeros((len(cells), axes.shape[1]), np.float32), np.zeros(len(cells), np.float32)
        misfits = 0
        for first in range(0, len(cells), _ROWS_AT_ONCE):
            vectors = self.values(cells[first : first + _ROWS_AT_ONCE])
            rows, matrix = _present(vectors, len(axes))
            projected = (matrix - mean) @ axes  # in float64, so that the batch changes no digit that is kept
            points[first + rows], norms[first + rows] = projected, np.linalg.norm(projected, axis=1)
            lengths = lengths_of(vectors)
            misfits += int(np.count_nonzero((lengths > 0) & (lengths != len(axes))))
        if misfits and len(axes) and place == "item":  # the items file may have changed since training
            logger.warning(
                "Items' vectors that count as missing, not having %d numbers: %d", len(axes), misfits
            )
        return Vectors(no_fields(len(cells)), points, norms)

    def dense_names(self, column: str) -> list[str]:
        components = range(min(DENSE, self.learnt["axes"].shape[1]))
        return [f"{column}.present", *(f"{column}.{number}" for number in components)]

    def fault(self, cell: pa.ChunkedArray) -> str | None:
        vector, length = self.values(cell), len(self.learnt["axes"])
        if length and (given := lengths_of(vector)[0]) not in (0, length):
            return f"has a length of {given}, and the model learnt from vectors of {length}"
        return super().fault(cell) if vector.null_count else None


def _sample(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """By a filter, since `take` would first copy the whole column."""
    rows, is_chosen = np.flatnonzero(cells.is_valid().to_numpy()), np.zeros(len(cells), bool)
    is_chosen[rows[:: len(rows) // _SAMPLE + 1]] = True
    return cells.filter(is_chosen)


def _present(vectors: pa.Array, length: int) -> tuple[Array, Array]:
    """The rows with a vector of this length, and those vectors. Exports fill a missing one with zeros."""
    rows = np.flatnonzero(lengths_of(vectors) == length)
    chosen = vectors if len(rows) == len(vectors) else vectors.take(rows)
    matrix = chosen.flatten().to_numpy(zero_copy_only=False).reshape(len(rows), length)
    largest = np.abs(matrix).max(axis=1, initial=0)
    is_usable = (largest > 0) & (largest <= _LARGEST)
    return (rows, matrix) if is_usable.all() else (rows[is_usable], matrix[is_usable])

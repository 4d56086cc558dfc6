"""What each type of column provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from afterclick.data.column_types import ColumnType, as_type
from afterclick.features.native.compiled import Array
from afterclick.features.spec import Place


class Seen(NamedTuple):
    """One column in training."""

    cells: pa.ChunkedArray
    counts: Array  # in how many training requests each row took part


@dataclass(frozen=True, eq=False)
class Encoded(ABC):
    """A column as arrays, with a row for each item, user or request."""

    fields: Array  # N×K indices into the column's embeddings

    @abstractmethod
    def dense(self, rows: Array) -> Array:
        """What these rows say of themselves, in the order of `Coder.dense_names`."""

    def likeness(self, rows: Array, requests: Array, others: Self, seeds: Array, weights: Array) -> Array:
        """Each row's mean cosine with its request's seeds, or NaN if either side has no value.

        `requests` has an entry for each of `rows`. `seeds` are R×S rows of `others`, with a weight each.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    """Encodes the columns of one name and type, by what it learnt from them in training."""

    reads: ClassVar[ColumnType]
    encoded: ClassVar[type[Encoded]]
    has_likeness: ClassVar[bool] = True

    learnt: Mapping[str, Array]

    @classmethod
    @abstractmethod
    def fit(cls, seen: Mapping[Place, Seen], min_count: int) -> Self: ...

    @abstractmethod
    def encode(self, place: Place, cells: pa.ChunkedArray) -> Encoded:
        """A cell that cannot be read counts as missing."""

    @abstractmethod
    def dense_names(self, column: str) -> list[str]: ...

    def fault(self, cell: pa.ChunkedArray) -> str | None:
        """Why one cell would count as missing though it is filled, if it would."""
        return f"is not a {self.reads}" if self.values(cell).null_count > cell.null_count else None

    @classmethod
    def values(cls, cells: pa.ChunkedArray) -> pa.Array:
        return as_type(cells, cls.reads).combine_chunks()

    def field_sizes(self, place: Place) -> tuple[int, ...]:
        """As in `InputSizes`."""
        return ()


def no_fields(rows: int) -> Array:
    return np.zeros((rows, 0), np.int32)


def shares(weights: Array, has_value: Array) -> tuple[Array, Array]:
    """Each request's weights scaled to add up to 1 over the seeds with a value, and whether it has any."""
    weights = weights * has_value
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1), totals[:, 0] > 0

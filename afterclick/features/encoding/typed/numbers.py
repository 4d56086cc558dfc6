"""A number is one dense feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from afterclick.features.encoding.typed.coder import Coder, Encoded, Seen, no_fields
from afterclick.features.native.compiled import Array
from afterclick.features.spec import Place


@dataclass(frozen=True, eq=False)
class Numbers(Encoded):
    values: Array  # NaN where there is none

    def dense(self, rows: Array) -> Array:
        return self.values[rows, None]


class NumberCoder(Coder):
    reads, encoded, has_likeness = "number", Numbers, False

    @classmethod
    def fit(cls, seen: Mapping[Place, Seen], min_count: int) -> Self:
        return cls({})

    def encode(self, place: Place, cells: pa.ChunkedArray) -> Numbers:
        values = self.values(cells).cast(pa.float32(), safe=False)
        return Numbers(no_fields(len(cells)), np.asarray(values.to_numpy(zero_copy_only=False)))

    def dense_names(self, column: str) -> list[str]:
        return [f"{column}:value"]  # named as a number from Feast is, and so scaled as exactly

"""Dense features of any size, mapped by rank to a range about 0."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from afterclick.features.columns import Columns, is_external, newest, positions
from afterclick.features.native.compiled import Array, compiled, frozen

# Evenly spaced on a normal curve, because the tails of a count say more than its middle.
_QUANTILES = [NormalDist().cdf(z) for z in np.linspace(-3.2, 3.2, 33)]
_TOP = 0.85  # where values end when NaN, which goes to 1, needs room above them
_SPREAD = 12**0.5  # gives evenly spread ranks a variance of 1


def fit_boundaries(values: Array) -> Array:
    """Sorted values that will lie evenly apart once scaled, with NaN last if there was one."""
    present = values[np.isfinite(values)]
    distinct, counts = np.unique(present, return_counts=True)
    boundaries = distinct
    if len(distinct) > len(_QUANTILES):
        # Set the commonest value aside, or a count that is nearly always zero would get two boundaries.
        commonest = distinct[counts.argmax()]
        boundaries = np.union1d(
            np.quantile(present[present != commonest], _QUANTILES, method="nearest"), [commonest]
        )
    return np.append(boundaries, [np.nan] * (len(present) < len(values))).astype(np.float32)


class Scaler:
    """The dense columns that one model reads, by name, and how it scales each."""

    def __init__(self, boundaries: Mapping[str, Array]) -> None:
        self.boundaries = dict(boundaries)
        self._positions: dict[Columns, Array] = {}
        self._external = [(i, name) for i, name in enumerate(self.boundaries) if is_external(name)]

    @classmethod
    def fit(cls, sample: Array, columns: Columns) -> Self:
        return cls({name: fit_boundaries(sample[:, columns.index(name)]) for name in newest(columns)})

    def with_columns(self, columns: Columns) -> Self:
        return type(self)(self.boundaries | dict.fromkeys(columns, np.zeros(0, np.float32)))

    def __len__(self) -> int:
        return len(self.boundaries)

    def __call__(self, values: Array, columns: Columns) -> Array:
        """`values` may have more columns than the model reads, in any order."""
        if (found := self._positions.get(columns)) is None:
            found = self._positions[columns] = frozen(positions(list(self.boundaries), columns))
        scaled = _look_up(self._table, frozen(values.view(np.uint32), np.uint32), found)
        # The table keeps two or three digits: enough for a count, but not for a team's year or latitude.
        for i, name in self._external:
            scaled[:, i] = _scaled(values[:, found[i]], self.boundaries[name])
        return scaled

    @cached_property
    def _table(self) -> Array:
        return _scaling_table(list(self.boundaries.values()))


def _scaling_table(all_boundaries: Sequence[Array]) -> Array:
    """Each column's scaled value for every pattern of a float32's top 16 bits: scaling is one look-up."""
    with np.errstate(invalid="ignore"):
        values = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
    # Rows a power of two apart would evict each other from the processor's cache.
    table = np.zeros((len(all_boundaries), len(values) + 80), np.float32)
    for row, boundaries in zip(table, all_boundaries, strict=True):
        row[: len(values)] = _scaled(values, (boundaries.view(np.uint32) & 0xFFFF0000).view(np.float32))
    return table


def _scaled(values: Array, boundaries: Array) -> Array:
    ranks = np.zeros(len(values), np.float32)
    if (
        len(boundaries) > 1
    ):  # a feature that never varied in training taught the model nothing, and stays silent
        present, had_nan = np.unique(boundaries[np.isfinite(boundaries)]), bool(np.isnan(boundaries[-1]))
        is_finite = np.isfinite(values)
        ranks[is_finite] = np.interp(
            values[is_finite], present, np.linspace(0, _TOP if had_nan else 1, len(present))
        )
        ranks[~is_finite] = 1 if had_nan else 0.5
    return np.asarray((ranks - 0.5) * _SPREAD)


@compiled
def _look_up(table: Array, bits: Array, columns: Array) -> Array:
    out = np.empty((len(bits), len(columns)), np.float32)
    for row in range(len(bits)):
        for i, column in enumerate(columns):
            out[row, i] = table[i, np.uint32(bits[row, np.uint64(column)] >> 16)]
    return out

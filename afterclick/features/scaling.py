"""Counts of any size, mapped by rank to [0, 1]."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from afterclick.features.compiled import Array, compiled, frozen

# Evenly spaced on a normal curve, because the tails of a count say more than its middle.
_QUANTILES = [NormalDist().cdf(z) for z in np.linspace(-3.2, 3.2, 33)]
_TOP = 0.85  # where values end when NaN, which goes to 1, needs room above them


def fit_knots(values: Array) -> Array:
    """Sorted values that will lie evenly apart once scaled, with NaN last if there was one."""
    present = values[np.isfinite(values)]
    distinct, counts = np.unique(present, return_counts=True)
    knots = distinct
    if len(distinct) > len(_QUANTILES):
        # Set the commonest value aside, or a count that is nearly always zero would get two knots.
        commonest = distinct[counts.argmax()]
        knots = np.union1d(
            np.quantile(present[present != commonest], _QUANTILES, method="nearest"), [commonest]
        )
    return np.append(knots, [np.nan] * (len(present) < len(values))).astype(np.float32)


def scaling_table(all_knots: Sequence[Array]) -> Array:
    """Each column's scaled value for every pattern of a float32's top 16 bits: scaling is one look-up."""
    with np.errstate(invalid="ignore"):
        values = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
    is_finite = np.isfinite(values)
    table = np.zeros((len(all_knots), len(values)), np.float32)
    for row, knots in zip(table, all_knots, strict=True):
        present = np.unique((knots[np.isfinite(knots)].view(np.uint32) & 0xFFFF0000).view(np.float32))
        if len(knots) < 2:
            continue  # a feature that never varied in training taught the model nothing, and stays silent
        had_nan = bool(np.isnan(knots[-1]))
        row[is_finite] = np.interp(
            values[is_finite], present, np.linspace(0, _TOP if had_nan else 1, len(present))
        )
        row[~is_finite] = 1 if had_nan else 0.5
    return table


def scaled(table: Array, values: Array, offsets: Array, width: int) -> Array:
    """Ragged rows of float32, scaled and padded to requests × width × columns."""
    out = np.zeros((len(offsets) - 1, width, values.shape[1]), np.float32)
    _scale_into(table, frozen(values.view(np.uint32), np.uint32), frozen(offsets), out)
    return out


@compiled
def _scale_into(table: Array, bits: Array, offsets: Array, out: Array) -> None:
    for request in range(len(offsets) - 1):
        for candidate in range(offsets[request + 1] - offsets[request]):
            for column in range(bits.shape[1]):
                out[request, candidate, column] = table[
                    column, bits[offsets[request] + candidate, column] >> 16
                ]

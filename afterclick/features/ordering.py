"""Sorting rows by columns that have few distinct values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.compiled import Array


def ranks(column: pa.ChunkedArray) -> Array:
    """Each value's place among the distinct values, from 0."""
    encoded = column.dictionary_encode().combine_chunks()
    places = pc.inverse_permutation(pc.sort_indices(encoded.dictionary).cast(pa.int32()))
    return np.asarray(places.take(encoded.indices))


def order_by(*columns: Array) -> Array:
    """The stable order of rows by columns of ranks, the first mattering most.

    NumPy sorts numbers several times faster than it orders rows, so each row becomes one number: its ranks,
    then its position. Ranks that do not fit are left for another round.
    """
    numbers, pending = np.arange(len(columns[0])), list(columns)
    used = position_bits = len(numbers).bit_length()
    while pending and used + (bits := int(pending[-1].max(initial=0)).bit_length()) < 64:
        numbers |= np.left_shift(pending.pop(), used, dtype=np.int64)
        used += bits
    numbers.sort()
    numbers &= 2**position_bits - 1
    return numbers[order_by(*(column[numbers] for column in pending))] if pending else numbers

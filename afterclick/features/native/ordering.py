"""Sorting rows by columns that have few distinct values."""

import numpy as np
import pyarrow as pa

from afterclick.features.native.compiled import Array


def ranks(column: pa.ChunkedArray) -> Array:
    """Each number's place among the distinct ones, from 0."""
    encoded = column.dictionary_encode().combine_chunks()
    places = np.empty(len(encoded.dictionary), np.int32)
    places[np.argsort(encoded.dictionary.to_numpy())] = np.arange(len(places))
    return np.asarray(places[encoded.indices.to_numpy()])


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

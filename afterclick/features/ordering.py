"""Sorting rows by columns that have few distinct values, in time that grows only with the rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.compiled import Array, compiled, frozen


def ranks(column: pa.ChunkedArray) -> Array:
    """Each value's place among the distinct values, from 0. Null is the last of them."""
    encoded = column.dictionary_encode("encode").combine_chunks()
    places = pc.inverse_permutation(pc.sort_indices(encoded.dictionary).cast(pa.int32()))
    return frozen(places.take(encoded.indices), np.int32)


def order_by(*columns: Array) -> Array:
    """The stable order of rows by columns of ranks, the first mattering most."""
    order = np.arange(len(columns[0]))
    for column in reversed(columns):
        order = _counting_sort(order, frozen(column, np.int32))
    return order


@compiled
def _counting_sort(order: Array, ranks: Array) -> Array:
    if not len(ranks):
        return order
    places = np.zeros(ranks.max() + 2, np.int64)
    for rank in ranks:
        places[rank + 1] += 1
    places, result = np.cumsum(places), np.empty_like(order)
    for row in order:
        result[places[ranks[row]]] = row
        places[ranks[row]] += 1
    return result

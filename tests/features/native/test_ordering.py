import numpy as np
import pyarrow as pa
import pytest

from afterclick.features.native.ordering import order_by, ranks


def test_ranks_number_the_distinct_values_in_order():
    assert ranks(pa.chunked_array([[2**62, -5], [], [7, -5]])).tolist() == [2, 0, 1, 0]


@pytest.mark.parametrize("largest", [0, 3, 2**17, 2**31 - 1])
@pytest.mark.parametrize("rows", [0, 1, 1024])
def test_the_order_is_that_of_a_stable_sort_however_many_bits_the_ranks_take(largest, rows):
    columns = np.random.default_rng(0).choice(np.array([0, largest // 2, largest], np.int32), (4, rows))
    assert order_by(*columns).tolist() == np.lexsort(columns[::-1]).tolist()

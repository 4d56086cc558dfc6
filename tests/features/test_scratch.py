import numba
import numpy as np
import pytest

from afterclick.features.scratch import full, new_scratch


@numba.njit
def three_arrays(size):
    scratch = new_scratch()
    flags = full(scratch, (size,), True, np.bool_)
    table = full(scratch, (size, 3), 0.5, np.float64)
    codes = full(scratch, (size,), -1, np.int16)
    table[:, 1] = 2
    return flags.copy(), table.copy(), codes.copy(), len(scratch.blocks)


@pytest.mark.parametrize("size", [0, 1, 33, 2_700, 100_000])
def test_arrays_do_not_overlap_within_a_block_or_across_blocks(size):
    flags, table, codes, _ = three_arrays(size)
    assert flags.tolist() == [True] * size
    assert table.tolist() == [[0.5, 2, 0.5]] * size
    assert codes.tolist() == [-1] * size

import numpy as np
import pytest

from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled, shares, stored, strongest
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.source import Rows


@pytest.fixture
def dense():
    random = np.random.default_rng(0)
    return (random.random((30, 40)) * (random.random((30, 40)) < np.linspace(0, 1, 30)[:, None])).astype("f4")


def test_scaling_and_shares_agree_with_dense_arithmetic(dense):
    by_row, by_column = np.arange(30.0), np.arange(40.0)
    assert scaled(Matrix(dense), by_row, by_column).toarray() == pytest.approx(
        dense * np.outer(by_row, by_column)
    )
    assert shares(Matrix(dense), 3).toarray() == pytest.approx(
        dense / (dense.sum(1, keepdims=True) + 3), rel=1e-5
    )


@pytest.mark.parametrize("count", [1, 7, 40])
def test_only_each_rows_largest_entries_are_kept(dense, count):
    smallest_kept = np.sort(dense)[:, [-count]]
    assert (strongest(Matrix(dense), count).toarray() == dense * (dense >= smallest_kept)).all()


def test_any_items_share_is_the_weighted_sum_of_the_seeds_rows(dense):
    random, same = np.random.default_rng(1), Rows(np.arange(30), np.arange(40))
    seeds, weights = random.integers(30, size=(9, 4)), random.random((9, 4))
    asked = [random.integers(1, 40, size) for size in random.choice([0, 1, 60], 9)]
    offsets, items = np.cumsum([0, *map(len, asked)]), np.concatenate(asked)

    found = Neighbours.of_stored(stored(m=Matrix(dense)), "m", same).shares(
        Proposals.of_matrices(seeds, weights), offsets, items
    )

    expected = [(w @ dense[s])[rows] for s, w, rows in zip(seeds, weights, asked, strict=True)]
    assert found == pytest.approx(np.concatenate(expected), rel=1e-5)

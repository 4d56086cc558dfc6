import numpy as np
import pytest

from afterclick.retrieval.vectors import EXACT_UP_TO, VectorIndex

MANY = 3 * EXACT_UP_TO


def clustered(count, seed):
    """Unit vectors about 50 centres, as learnt ones are."""
    centres, random = np.random.default_rng(0).standard_normal((50, 16)), np.random.default_rng(seed)
    vectors = centres[random.integers(50, size=count)] + random.standard_normal((count, 16))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def shop():
    vectors, rows = clustered(MANY, 1), 2 + np.random.default_rng(0).permutation(MANY)
    return VectorIndex(vectors, rows), vectors[np.argsort(rows)]


@pytest.mark.parametrize(("share", "agreement"), [(1, 0.95), (0.5, 0.95), (0.2, 1), (0.002, 1)])
def test_a_search_under_any_mask_agrees_with_sorting_all_allowed_items(shop, share, agreement):
    (index, by_row), queries = shop, clustered(30, 2)
    allowed = np.append([False, False], np.random.default_rng(3).random(MANY) < share)
    every = np.pad(queries @ by_row.T, ((0, 0), (2, 0)))
    expected = np.argsort(np.where(allowed, -every, np.inf))[:, :40]

    rows, cosines = index.nearest(queries, allowed, 40)

    assert allowed[rows].all() and all(len(set(found)) == 40 for found in rows)
    assert cosines == pytest.approx(np.take_along_axis(every, rows, 1), abs=1e-5)
    assert np.mean([np.isin(*pair) for pair in zip(rows, expected, strict=True)]) >= agreement


@pytest.mark.parametrize("rows", [[], [5, 900]])
def test_fewer_allowed_items_than_wanted_all_come(shop, rows):
    found, _ = shop[0].nearest(clustered(1, 2), np.isin(np.arange(MANY + 2), rows), 40)
    assert sorted(found[0]) == rows


def test_an_update_replaces_adds_and_removes_vectors_without_clustering_again(shop, monkeypatch):
    (index, by_row), new, allowed = shop, clustered(2, 4), np.arange(MANY + 3) >= 2
    monkeypatch.delattr("afterclick.retrieval.vectors._clustered")
    vectors = np.concatenate([new[:1], by_row[2:], new[1:]])  # row 2 changes, row 3 goes, and one is added

    updated = index.updated(vectors, np.append(2, np.arange(4, MANY + 3)), np.array([2, 3, MANY + 2]))

    assert updated.nearest(new, allowed, 1)[0].ravel().tolist() == [2, MANY + 2]
    assert not np.isin([2, 3], updated.nearest(by_row[:2], allowed, 1)[0]).any()
    assert index.nearest(by_row[:2], allowed, 1)[0].ravel().tolist() == [2, 3]

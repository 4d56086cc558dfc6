import numpy as np
import pyarrow as pa
import pytest
import torch

from afterclick.features.encoding.typed.coder import Seen
from afterclick.features.encoding.typed.numbers import NumberCoder
from afterclick.features.encoding.typed.tags import MOST_EMBEDDED, TagCoder
from afterclick.features.encoding.typed.vectors import COMPARED, DENSE, VectorCoder
from afterclick.models.layers.embeddings import FieldEmbedding


def column(cells):
    return pa.chunked_array([pa.array(cells)])


def fitted(coder, cells, min_count=1):
    return coder.fit({"item": Seen(column(cells), np.ones(len(cells)))}, min_count)


def assert_likeness_is_the_mean_cosine(encoded, points):
    """Against a loop. `points` has None for a missing value."""
    random = np.random.default_rng(0)
    seeds, weights = random.integers(len(points), size=(30, 3)), np.array([0.25, 0.5, 1], np.float32)
    seeds[0] = [next(row for row, point in enumerate(points) if point is None)] * 3
    rows, requests = random.integers(len(points), size=150), np.repeat(np.arange(30), 5)
    expected = []
    for row, request in zip(rows, requests, strict=True):
        pairs = [
            (points[s], w) for s, w in zip(seeds[request], weights, strict=True) if points[s] is not None
        ]
        if points[row] is None or not pairs:
            expected.append(np.nan)
            continue
        cosines = [points[row] @ p / np.linalg.norm(points[row]) / np.linalg.norm(p) for p, _ in pairs]
        expected.append(np.average(cosines, weights=[w for _, w in pairs]))

    together = encoded.likeness(rows, requests, encoded, seeds, weights)

    np.testing.assert_allclose(together, expected, atol=1e-5)
    for request in range(30):
        alone = encoded.likeness(
            rows[requests == request], np.zeros(5, int), encoded, seeds[[request]], weights
        )
        np.testing.assert_array_equal(alone, together[requests == request])


def test_lists_are_alike_by_their_shared_tags_and_a_rare_tag_weighs_more():
    random = np.random.default_rng(0)
    has = random.random((40, 6)) < [0.9, 0.5, 0.3, 0.3, 0.1, 0.1]
    has[:5] = False
    cells = [[f"t{tag}" for tag in np.flatnonzero(row)] * 2 for row in has]
    cells[0] = None
    points = [row * np.log1p(40 / has.sum(0)) if row.any() else None for row in has]
    assert_likeness_is_the_mean_cosine(fitted(TagCoder, cells).encode("item", column(cells)), points)


def test_long_vectors_are_alike_by_their_cosine_about_the_mean():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(100, 20)) @ random.normal(size=(20, 512)) + 5
    cells = [None, [], [0.0] * 512, [1.0, 2.0], [np.nan] * 512, *vectors.tolist()]
    points = [None] * 5 + list(vectors - vectors.mean(0))
    assert_likeness_is_the_mean_cosine(fitted(VectorCoder, cells).encode("item", column(cells)), points)


def test_a_vector_takes_the_same_room_however_long_it_is():
    cells = np.random.default_rng(0).normal(size=(200, 512)).tolist()
    coder = fitted(VectorCoder, cells)
    encoded = coder.encode("item", column(cells))
    assert encoded.points.shape == (200, COMPARED)
    assert encoded.dense(np.arange(3)).shape == (3, 1 + DENSE) == (3, len(coder.dense_names("photo")))
    np.testing.assert_array_equal(coder.encode("item", column([str(cells[7])])).points[0], encoded.points[7])


def test_an_item_with_a_vector_of_another_length_is_reported(caplog):
    encoded = fitted(VectorCoder, [[1.0, 2.0], [2.0, 0.0]]).encode("item", column([[1.0, 2.0], [1.0]]))
    assert encoded.dense(np.arange(2))[:, 0].tolist() == [1, 0]
    assert "not having 2 numbers: 1" in caplog.text


def test_a_tag_has_one_embedding_wherever_it_stands_and_a_new_tag_still_makes_lists_alike():
    coder = fitted(TagCoder, [["a", "b"], ["a", "b"], ["a", "rare"]], min_count=2)
    encoded = coder.encode("item", column([["b", "a"], ["a", "b"], ["new", "b"], ["new"], ["rare"]]))
    (a, b), *others = encoded.fields.tolist()
    assert others == [[a, b], [b, 0], [0, 0], [0, 0]]
    embedded = FieldEmbedding(coder.field_sizes("item"), 4, id_dropout=0)(torch.from_numpy(encoded.fields))
    assert torch.equal(embedded[0, 1], embedded[2, 0]) and not torch.equal(embedded[0, 0], embedded[2, 0])
    likeness = encoded.likeness(np.array([2, 4]), np.zeros(2, int), encoded, np.array([[3]]), np.ones(1))
    assert likeness[0] > 0.5 and likeness[1] == 0


def test_a_very_long_list_is_cut():
    cells = [[str(tag) for tag in range(5000)]]
    encoded = fitted(TagCoder, cells).encode("item", column(cells))
    assert (encoded.fields.shape[1], len(encoded.keys)) == (MOST_EMBEDDED, 64)


@pytest.mark.parametrize(("coder", "cell"), [(NumberCoder, "1"), (TagCoder, "a|b"), (VectorCoder, "[1, 2]")])
def test_a_column_that_was_empty_in_training_takes_any_value(coder, cell):
    empty = fitted(coder, [None, None])
    assert empty.fault(column([cell])) is None
    assert empty.encode("item", column([cell, None])).dense(np.arange(2)).shape == (2, 1)

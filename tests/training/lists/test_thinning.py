import numpy as np
import pytest

from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.retrieval.examples import Draw
from afterclick.retrieval.seeds import Seeds
from afterclick.training.lists.thinning import UNRETRIEVED_WEIGHT, thinned

ITEMS, DRAWS, TRIGGER, RETRIEVED = 100, 20_000, 2, np.arange(10, 50)


def lists_for(*targets):
    seeds = Seeds(np.full((DRAWS, 1), TRIGGER), *np.zeros((2, DRAWS, 1), int))
    draw = Draw(seeds, np.arange(DRAWS + 1) * len(targets), np.tile(targets, DRAWS))
    return thinned(draw, np.tile(np.append(RETRIEVED, 0), (DRAWS, 1)), ITEMS, np.random.default_rng(0))


def test_on_average_a_retrieved_item_weighs_one_and_any_other_a_little_as_target_or_rival():
    lists = lists_for(45, 70)
    expected = np.full(ITEMS, UNRETRIEVED_WEIGHT)
    expected[RETRIEVED], expected[:RESERVED_ROWS], expected[TRIGGER] = 1, 0, 0

    assert np.bincount(lists.rows, lists.weights, ITEMS) / DRAWS == pytest.approx(expected, rel=0.15)
    assert (lists.is_target == np.isin(lists.rows, [45, 70])).all()
    assert len(lists.rows) / DRAWS < len(RETRIEVED)


def test_a_request_whose_targets_are_all_left_out_has_no_list():
    lists = lists_for(70)

    assert (np.unique(lists.request) == lists.request[lists.is_target]).all()
    assert lists.is_target.sum() == pytest.approx(UNRETRIEVED_WEIGHT * DRAWS, rel=0.1)


def test_the_kept_lines_of_a_large_order_stand_for_all_of_it():
    lists = lists_for(*RETRIEVED)
    assert lists.is_target.sum() < len(RETRIEVED) * DRAWS
    assert lists.weights[lists.is_target].mean(dtype=float) * lists.is_target.sum() / DRAWS == pytest.approx(
        40
    )

from collections import Counter

import numpy as np
import pytest

from afterclick.clock import DAY
from afterclick.models.inputs import AGE_BUCKETS
from afterclick.retrieval.sources.covisitation import covisits
from tests.support.retrieval import Retrieval, catalogue_of, examples_of, planted_groups


@pytest.mark.parametrize("fall", [0.5, 3])
def test_covisits_agree_with_a_loop_over_each_visits_pairs(fall):
    visits, expected = [*planted_groups(60), ["tent0", "tent1", "tent0"]], Counter()
    for visit in visits:
        rows = catalogue_of().rows(visit).tolist()
        for later, target in enumerate(rows):
            for earlier, source in enumerate(rows[:later]):
                if source != target:
                    expected[source, target] += (later - earlier) ** -fall

    found = covisits(examples_of(visits, orders=[["tent0", "lamp0"]]), 30, fall)

    assert dict(found.todok().items()) == pytest.approx(expected, rel=1e-5)


def test_a_click_of_an_earlier_visit_is_no_covisit():
    examples = examples_of([["lamp0", "tent0", "tent1"]])
    examples.seeds.click_ages[:] = AGE_BUCKETS - 1
    lamp, tent = catalogue_of().rows(["lamp0", "tent1"])
    assert covisits(examples, 30, 1)[lamp, tent] == 0


def test_both_directions_are_retrieved_but_only_one_is_next():
    shop = Retrieval.of("covisitation", examples_of([["tent0", "tent1"]]))

    assert (shop.retrieve("tent0"), shop.retrieve("tent1")) == (["tent1"], ["tent0"])
    assert shop.scores("tent0")["covisitation.next"]["tent1"] > 0
    assert shop.scores("tent1")["covisitation.next"]["tent0"] == 0


def test_a_neighbours_neighbour_comes_after_it():
    shop = Retrieval.of("covisitation", examples_of([["tent0", "tent1"]] * 50 + [["tent1", "tent2"]] * 20))
    scores = shop.scores("tent0")

    assert shop.retrieve("tent0") == ["tent1", "tent2"]
    assert scores["covisitation.trigger"]["tent2"] == 0 < scores["covisitation.two_hops_trigger"]["tent2"]


@pytest.mark.parametrize(("half_life", "first"), [(10, "tent2"), (1000, "tent1")])
def test_old_covisits_fade(half_life, first):
    examples = examples_of([["tent0", "tent1"]] * 3 + [["tent0", "tent2"]], instants=[0, 0, 0, 30 * DAY])
    assert Retrieval.of("covisitation", examples, half_life_days=half_life).retrieve("tent0")[0] == first


def test_a_later_click_of_the_user_counts_for_more():
    shop = Retrieval.of("covisitation", examples_of([["tent0", "tent1"], ["lamp0", "lamp1"]]))
    scores = shop.scores("novel0", click=["tent0", "lamp0"])

    assert scores["covisitation.clicks"]["lamp1"] > scores["covisitation.clicks"]["tent1"] > 0
    assert not np.any(list(scores["covisitation.trigger"].values()))

import numpy as np
import pytest

from afterclick.training.device import CPU
from tests.support.retrieval import IDS, KINDS, Retrieval, examples_of, kind_of, planted_groups


@pytest.fixture(scope="module")
def shop():
    visits = [visit for visit in planted_groups(900) if kind_of(visit[0]) != "lamp"]
    return Retrieval.of("sequence", examples_of(visits))


def test_a_trigger_or_a_past_click_leads_to_its_kind(shop):
    for kind in set(KINDS) - {"lamp"}:
        assert set(map(kind_of, shop.retrieve(f"{kind}0"))) == {kind}
        assert set(map(kind_of, shop.retrieve(click=[f"{kind}0"]))) == {kind}


def test_items_are_retrieved_in_the_order_of_their_scores(shop):
    cosines = shop.scores("tent0", click=["novel1"])["sequence.cosine"]
    found = shop.retrieve("tent0", count=100, click=["novel1"])
    assert found == sorted(set(IDS[:50]) - {"tent0"}, key=cosines.get, reverse=True)


def test_it_says_nothing_of_an_item_or_a_request_that_it_knows_nothing_of(shop):
    assert shop.retrieve("lamp0") == shop.retrieve() == []
    assert np.isnan(list(shop.scores("lamp0")["sequence.cosine"].values())).all()
    assert (
        np.isnan(list(shop.scores("tent0")["sequence.cosine"].values())).tolist()
        == [False] * 50 + [True] * 10
    )


def test_it_learns_which_way_a_sequence_runs():
    shop = Retrieval.of("sequence", examples_of([[IDS[n % 20], IDS[(n + 1) % 20]] for n in range(4000)]))
    assert [shop.retrieve(item_id)[0] for item_id in IDS[:19]] == IDS[1:20]


def test_it_learns_from_orders():
    shop = Retrieval.of("sequence", examples_of(orders=planted_groups(400)))
    assert set(map(kind_of, shop.retrieve("tent0", "tent1", count=8))) == {"tent"}


def test_a_later_stage_learns_new_items_and_keeps_the_old():
    groups = sorted(planted_groups(900, sizes=(2, 2)), key=lambda visit: kind_of(visit[0]) == "tent")
    examples = examples_of(groups, instants=[int(kind_of(visit[0]) == "tent") for visit in groups])
    first = Retrieval.of("sequence", examples.between(0, 1))

    second = Retrieval(first.retriever.learning(examples.between(1, 2), 0, CPU))

    assert first.retrieve("tent0") == []
    assert all(set(map(kind_of, second.retrieve(f"{kind}0", count=5))) == {kind} for kind in KINDS)


def test_the_same_seed_learns_the_same():
    examples = examples_of(planted_groups(100))
    first, second = (Retrieval.of("sequence", examples).retriever.to_bytes() for _ in range(2))
    assert first == second

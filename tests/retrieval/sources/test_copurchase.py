import numpy as np
import pytest

from afterclick.retrieval.sources import copurchase
from tests.support.retrieval import IDS, Retrieval, examples_of, planted_groups

ORDERS = planted_groups(200, sizes=(3, 3))


def learnt(orders, **options):
    return Retrieval.of("copurchase", examples_of(orders=orders, **options))


@pytest.mark.parametrize("at_once", [7, 1000])
def test_among_orders_of_one_size_a_share_follows_the_number_in_common(monkeypatch, at_once):
    monkeypatch.setattr(copurchase, "_ITEMS_AT_ONCE", at_once)
    in_common = np.array([sum({"lamp4", i} <= set(order) for order in ORDERS) * (i != "lamp4") for i in IDS])

    found = np.array(list(learnt(ORDERS).scores("lamp4")["copurchase.share"].values()))

    assert 0 < found.sum() < 1
    assert found / found.sum() == pytest.approx(in_common / in_common.sum(), abs=1e-6)


def test_a_carts_share_is_the_mean_of_its_items():
    shop = learnt(ORDERS)
    first, second, both = (
        shop.scores(*cart)["copurchase.share"] for cart in (["tent0"], ["tent1"], ["tent0", "tent1"])
    )
    assert both == pytest.approx({i: (first[i] + second[i]) / 2 for i in IDS}, abs=1e-6)


def test_a_line_of_a_small_order_says_more_than_one_of_a_large():
    assert learnt([["tent0", "lamp0"], IDS[:9]]).retrieve("tent0")[0] == "lamp0"


def test_clicks_and_orders_of_one_line_pair_nothing():
    shop = Retrieval.of("copurchase", examples_of([["tent0", "tent1"]], orders=[["tent0"], ["tent2"]]))
    sales = shop.scores("tent0")["copurchase.sales"]

    assert shop.retrieve("tent0") == []
    assert sales["tent2"] > sales["tent1"] == 0


def test_only_what_a_known_customer_buys_again_has_a_repeat_rate():
    orders = [["kettle0", "tent0"], ["kettle0"], ["tent0"], ["lamp0"], ["lamp0"]]
    rates = learnt(orders, customers=["ann", "ann", "bob", "", ""]).scores()["copurchase.repeat_rate"]
    assert {item_id for item_id, rate in rates.items() if rate} == {"kettle0"}


def test_a_rate_is_the_share_of_the_triggers_orders_that_hold_the_item():
    rates = learnt([IDS[:4]] * 300 + [[IDS[0], *IDS[5:8]]] * 100).scores(IDS[0])["copurchase.rate"]
    assert (rates[IDS[1]], rates[IDS[5]], rates[IDS[9]]) == pytest.approx((0.75, 0.25, 0), abs=0.01)


def test_an_item_of_large_orders_is_told_from_one_of_small():
    sizes = learnt([IDS[:9], IDS[20:22]] * 500).scores()["copurchase.order_size"]
    assert np.exp([sizes[IDS[0]], sizes[IDS[20]]]) == pytest.approx([9, 2], rel=0.02)


def test_categories_that_are_bought_together_lift_items_that_never_met():
    shop = learnt([["tent0", "lamp0"], ["novel0", "novel1"]] * 400)

    from_tent, from_novel = (shop.scores(i)["copurchase.category_lift"] for i in ("tent5", "novel5"))

    # Lamps are a quarter of all lines and all of the tents' partners. Novels are half, and all of their own.
    assert (from_tent["lamp7"], from_tent["tent7"], from_tent["novel7"]) == pytest.approx((4, 0, 0), abs=0.1)
    assert from_novel["novel7"] == pytest.approx(2, abs=0.1)

import numpy as np
import pyarrow as pa
import pytest

from afterclick.data.schema import ITEMS
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import keys_of
from afterclick.objective.worth import Worth

NONE = float("nan")


def worth_after(sales, prices, later_prices=None):
    """Of each item, by id, once it has learnt from these pairs of an item and a value."""

    def catalogue(prices):
        return Catalogue(pa.Table.from_pylist([{"item_id": i, "price": p} for i, p in prices.items()], ITEMS))

    ids, values = zip(*sales, strict=True)
    worth = Worth.fit(catalogue(prices).describe(keys_of(ids), "category"), np.array(values, float))
    later = catalogue(prices := later_prices or prices)
    items = later.describe(keys_of(list(prices)), "category")
    return dict(zip(prices, worth.bind(later)(items.row, items.price).tolist(), strict=True))


def test_without_values_an_item_is_worth_its_price_or_else_a_typical_one():
    prices = {"a": 10, "b": 40, "unsold": 15, "unpriced": None, "free": 0, "mistyped": 4e6}

    assert worth_after([("a", NONE), ("b", NONE)], prices) == pytest.approx(
        {"a": 10, "b": 40, "unsold": 15, "unpriced": 20, "free": 0, "mistyped": 40}, rel=1e-5
    )


def test_without_prices_an_item_is_worth_what_it_sold_for():
    worth = worth_after([("a", 10), ("b", 1000)] * 20, dict.fromkeys(["a", "b", "unsold"]))

    assert worth == pytest.approx({"a": 10, "b": 1000, "unsold": 100}, rel=0.01)


def test_an_item_that_is_bought_by_the_dozen_is_worth_a_dozen_prices():
    worth = worth_after([("eggs", 24), ("pen", 2)] * 20, {"eggs": 2, "pen": 2})

    assert worth == pytest.approx({"eggs": 24, "pen": 2}, rel=0.01)


def test_a_new_price_counts_at_once_and_one_huge_order_counts_little():
    sales = [("a", 10), ("b", 40)] * 50 + [("a", 1e6)]

    worth = worth_after(sales, {"a": 10, "b": 40}, {"b": 20, "a": 10, "new": 20})

    assert worth == pytest.approx({"a": 10, "b": 20, "new": 20}, rel=0.25)

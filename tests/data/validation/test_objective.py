import pytest

from afterclick.data.validation.result import InvalidLogError
from tests.support.files import browsing, prepare, write

UNVALUED = [row | {"value": None} for row in browsing()]


def test_a_log_without_purchases_is_refused_for_an_objective_of_sales(tmp_path):
    with pytest.raises(InvalidLogError, match="objective: purchases needs purchases"):
        prepare(tmp_path, [row for row in browsing() if row["event"] != "purchase"], objective="purchases")


def test_gmv_needs_values_or_prices(tmp_path):
    with pytest.raises(InvalidLogError, match="objective: gmv needs a `price`"):
        prepare(tmp_path, UNVALUED, objective="gmv")

    items = write(tmp_path / "items.csv", [{"item_id": f"i{n}", "price": 1 + n} for n in range(12)])
    assert prepare(tmp_path, UNVALUED, objective="gmv", data={"items": items}).validation.ok

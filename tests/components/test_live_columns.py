"""A night's items file must not break the filters and updates that are live."""

import pandas as pd
import pytest

from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.config.rules import Rules
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.features.item_files import open_catalogue
from afterclick.online.catalogue import update_catalogue
from afterclick.progress import silent
from tests.support.files import write
from tests.support.trained import QUICK


@pytest.fixture
def nightly(trained_shop, trained_home, tmp_path):
    """Validates a run whose items file has these columns, after an update has added an item with its own."""
    added = "item_id,price,rating,weight,ships_to,size\nfresh,9,4.5,2,PL|DE,XL\n"
    update_catalogue(trained_home, write(tmp_path / "update.csv", added))
    open_deployments(trained_home).set_rules({"home": Rules(filter={"rating": {"min": 4}})})

    def validate(**columns):
        items = pd.read_parquet(trained_shop.config_path.parent / "items.parquet")
        items.assign(**columns).to_csv(tmp_path / "items.csv", index=False)
        config = load_config(trained_shop.config_path, [*QUICK, f"data.items={tmp_path / 'items.csv'}"])
        steps.validate(run := Run.new(trained_home), config, silent)
        return run

    return validate


def test_columns_keep_their_live_types_through_a_typo_and_what_the_file_happens_to_hold(nightly):
    run = nightly(rating=["4.O", *["3"] * 119], weight=None, ships_to="PL", size=38)

    catalogue = open_catalogue(run.log)
    rows = catalogue.rows(["i0", "i1", "fresh"])
    assert {name: catalogue.values(name, rows) for name in ("rating", "weight", "ships_to", "size")} == {
        "rating": [None, 3, 4.5],
        "weight": [None, None, 2],
        "ships_to": [["PL"], ["PL"], ["PL", "DE"]],
        "size": ["38", "38", "XL"],
    }
    (warning,) = (check for check in run.read("validate")["checks"] if "rating" in check["name"])
    assert warning["status"] == "warning" and "One is '4.O'" in warning["advice"]


def test_a_run_stops_if_a_columns_new_type_would_break_a_live_rule(nightly):
    with pytest.raises(InputError, match=r"live rule.*rules\.home\.filter\.rating: a range needs numbers"):
        nightly(rating="good")

from dataclasses import replace

import numpy as np
import pytest

from afterclick.errors import InputError
from afterclick.features.offline.build import build_dataset
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.inference.bundle import load_bundle
from afterclick.objective.conversion import Conversion
from afterclick.objective.sales import SalesModel
from afterclick.storage import Location
from afterclick.training import sales
from afterclick.training.sales import fit_sales_model
from tests.support.datasets import champion_of
from tests.support.files import event, prepare

ITEMS = [f"i{number}" for number in range(6)]


def visits(kinds, count=360, start=0):
    """Every item is clicked equally often, and only i0 and i1 sell, two times in three."""
    rows = []
    for number in range(count):
        at, user, item = start + 60 * number, f"u{start + number}", ITEMS[number % 6]
        request = f"r{number}" if "impression" in kinds else None
        rows += [event(at, "impression", user, shown, request) for shown in ITEMS]
        rows.append(event(at + 1, "click", user, item, request))
        if number % 6 < 2 and number // 6 % 3:
            rows.append(event(at + 5, "purchase", user, item, value=100.0 if item == "i1" else 5.0))
    return [row for row in rows if row["event"] in kinds]


def built(folder, rows, **options):
    log = prepare(folder, rows, **options).log
    return build_dataset(log, FeatureSpec(), Location(str(folder / "dataset")))


def by_item(model, dataset):
    """Each item's mean chance of a purchase after a click, and its worth, in the test split."""
    features = Features.joined([shard.features() for shard in dataset.shards("test")])
    bound, ids = model.bind(dataset.catalogue()), np.array(dataset.catalogue().ids(features.items))
    return [
        {item: float(values[ids == item].mean()) for item in set(ids)}
        for values in (bound.conversion(features), bound.worth_of(features))
    ]


@pytest.mark.parametrize("kinds", [("impression", "click", "purchase"), ("click", "purchase")])
def test_it_learns_what_sells_and_for_how_much_and_keeps_that_when_stored(tmp_path, kinds):
    dataset = built(tmp_path, visits(kinds))
    model = fit_sales_model(dataset, "gmv")

    chances, worth = by_item(model, dataset)

    assert [chances[item] for item in ITEMS] == pytest.approx([2 / 3, 2 / 3, 0, 0, 0, 0], abs=0.15)
    assert (worth["i0"], worth["i1"]) == pytest.approx((5, 100), rel=0.01)
    assert by_item(SalesModel.from_bytes(model.to_bytes()), dataset) == [chances, worth]


def test_in_a_log_of_orders_the_score_is_already_that_of_a_purchase(tmp_path):
    dataset = built(tmp_path, visits(["purchase"]))

    chances, worth = by_item(SalesModel.from_bytes(fit_sales_model(dataset, "gmv").to_bytes()), dataset)

    assert chances == {"i0": 1, "i1": 1}
    assert worth == pytest.approx({"i0": 5, "i1": 100}, rel=0.01)


def test_earlier_orders_do_not_pass_for_clicks_that_all_sold(tmp_path, monkeypatch):
    served = visits(["impression", "click", "purchase"], start=100_000)
    dataset = built(tmp_path, visits(["purchase"], 1500), server=served)

    monkeypatch.setattr(Conversion, "fit", lambda clicks, *_: clicks)

    learnt_from = fit_sales_model(dataset, "purchases").conversion

    assert not dataset.summary.sampled
    assert learnt_from.purchased.mean() == pytest.approx(2 / 9, abs=0.01)


def test_a_sample_of_a_large_log_keeps_the_rate_of_purchases(trained_shop, monkeypatch):
    monkeypatch.setattr(sales, "_MOST_OF_AN_OUTCOME", 600)
    dataset = trained_shop.dataset
    shown = Features.joined([shard.features() for shard in dataset.shards("train")])

    chances = fit_sales_model(dataset, "purchases").bind(dataset.catalogue()).conversion(shown)

    assert chances[shown.clicked].sum() == pytest.approx(shown.purchased.sum(), rel=0.25)


def test_after_sampled_negatives_the_order_follows_the_odds_and_not_a_score_near_one(trained_shop):
    dataset, ranker = trained_shop.dataset, load_bundle(champion_of(trained_shop)).ranker
    features, model = dataset.shards("test")[0].features(), SalesModel(Conversion.certain(), None)
    click = ranker.bind(dataset.catalogue()).score(features).click

    saturated = replace(ranker, sales=model, calibrated=False, offset=ranker.offset + 10)
    scores = saturated.bind(dataset.catalogue()).score(features)

    assert np.median(scores.click) > 0.99
    assert scores.expected * np.exp(ranker.offset) == pytest.approx(click / (1 - click), rel=1e-3)


def test_training_refuses_a_data_set_that_cannot_teach_the_objective(tmp_path):
    rows = [row | {"value": None} for row in visits(["click", "purchase"], 60)]
    dataset = built(tmp_path, rows)

    with pytest.raises(InputError, match="objective: gmv cannot tell what a purchase is worth"):
        fit_sales_model(dataset, "gmv")
    for shard in dataset.all_shards:
        features = shard.features()
        shard.save(replace(features, purchased=np.zeros_like(features.purchased)), shard.ids())
    with pytest.raises(InputError, match="objective: purchases has nothing to learn from"):
        fit_sales_model(dataset, "purchases")

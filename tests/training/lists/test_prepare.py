import pickle
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from afterclick.clock import HOUR, MINUTE, SECOND
from afterclick.features.history.row import History
from afterclick.features.offline.dataset import Layout
from afterclick.inference.bundle import load_bundle, save_bundle
from afterclick.inference.candidates import Model
from afterclick.models.config import ModelConfig
from afterclick.progress import silent
from afterclick.retrieval.config import RetrievalConfig
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, rank
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU
from afterclick.training.fit import fit
from afterclick.training.lists.prepare import prepare_ranker_data
from afterclick.training.lists.stored import RankerData
from tests.support.logs import event
from tests.support.retrieval import (
    IDS,
    PRODUCTS,
    dataset_of,
    kind_of,
    order_events,
    planted_groups,
    visit_events,
)

VISITS = planted_groups(80)
CLICKS = visit_events(VISITS)


def prepared(dataset, folder, **settings):
    folder = Location(str(folder))
    assert RankerData.open(dataset, folder) is None
    config = RetrievalConfig(**settings)
    prepare_ranker_data(dataset, config, folder, refit=True, seed=0, device=CPU, progress=silent)
    return RankerData.open(dataset, folder)


def impressions(visits, *, user=lambda number: f"v{number}", since=0):
    """A real list for each visit: its second item is clicked, beside two others."""
    events = []
    for number, (trigger, wanted, *_) in enumerate(visits):
        at, request = since + number * HOUR + 20 * MINUTE, {"request_id": f"r{number}", "trigger_id": trigger}
        for item_id in {wanted, *random.Random(number).sample(IDS, 2)}:
            events.append(event("impression", user(number), item_id, at, **request))
        events.append(event("click", user(number), wanted, at + SECOND, **request))
    return events


@pytest.mark.parametrize("kind", ["clicks", "orders", "impressions"])
def test_no_source_has_learnt_what_it_scores_for_the_ranker(tmp_path, kind):
    """No two items ever meet twice, so a source that has not seen a pair has nothing on it."""
    pairs = [[first, second] for n, first in enumerate(IDS) for second in IDS[:n]]
    pairs = random.Random(0).sample(pairs, 500)
    events = {"clicks": visit_events, "orders": order_events, "impressions": impressions}[kind](pairs)
    column = "copurchase.share" if kind == "orders" else "covisitation.trigger"
    dataset = dataset_of(tmp_path, events)

    data = prepared(dataset, tmp_path / "lists")

    assert {shard.split for shard in data.examples.all_shards} == {"train", "validation", "test"}
    for shard in data.examples.all_shards:
        features = shard.features()
        scores = np.nan_to_num(features.column(column))
        assert features.clicked.any() and not scores[features.clicked].any() and scores.any()

    # The retriever that is judged knows nothing of the test, and the one that goes live knows all.
    (test,) = (shard.features() for shard in data.examples.shards("test"))
    test = test.take(np.flatnonzero(test.trigger))
    for refit in (False, True):
        bound = data.retriever(refit=refit).bind(dataset.catalogue(), dataset.spec)
        assert ((bound.scores(test)[test.clicked, bound.columns.index(column)] > 0) == refit).all()


def test_the_judged_retriever_is_the_same_whatever_the_test_holds(tmp_path):
    others = visit_events(VISITS[:-3] + [visit[::-1] for visit in VISITS[-3:]])
    first, second = (
        prepared(dataset_of(tmp_path / name, events), tmp_path / name / "lists")
        for name, events in (("first", CLICKS), ("second", others))
    )
    assert first.retriever(refit=False).to_bytes() == second.retriever(refit=False).to_bytes()
    assert first.retriever(refit=True).to_bytes() != second.retriever(refit=True).to_bytes()


@pytest.mark.parametrize("lists", [0, 25])
def test_the_config_bounds_the_lists_and_without_any_the_sampled_requests_stand_in(tmp_path, lists):
    dataset = dataset_of(tmp_path, CLICKS)

    (train,) = prepared(dataset, tmp_path / "lists", lists=lists).examples.shards("train")

    assert train.requests == (lists or dataset.shards("train")[0].requests)
    assert ((train.features().list_weights > 0) == bool(lists)).all()


def test_lists_are_prepared_without_the_rest_of_the_stack(tmp_path):
    blocked = ["ray", "feast", "pydantic", "kfp", "duckdb", "sqlalchemy", "sklearn"]
    code = f"""if True:
        import pickle, sys
        sys.modules.update(dict.fromkeys({blocked}))
        from afterclick.training.lists.prepare import Location, RetrievalConfig, prepare_ranker_data, torch
        dataset, folder = pickle.load(sys.stdin.buffer), Location(sys.argv[1])
        options = dict(refit=False, seed=0, device=torch.device("cpu"), progress=print)
        prepare_ranker_data(dataset, RetrievalConfig(), folder, **options)"""
    dataset, folder = dataset_of(tmp_path, CLICKS), str(tmp_path / "lists")

    subprocess.run([sys.executable, "-c", code, folder], input=pickle.dumps(dataset), check=True)

    assert RankerData.open(dataset, Location(folder)).examples.shards("train")


ODD_LOGS = {
    "tiny": {"events": visit_events([["tent0", "tent1"], ["tent1", "lamp0"], ["tent0", "lamp0"]])},
    "anonymous clicks": {"events": [row | {"user_id": None} for row in CLICKS]},
    "anonymous impressions": {"events": impressions(VISITS, user=lambda number: None)},
    "first clicks only": {"events": visit_events([visit[:1] for visit in VISITS])},
    "no second click before the test": {"events": visit_events([v[:1] for v in VISITS[:-1]] + VISITS[-1:])},
    "a few impressions after clicks": {"events": CLICKS, "also": impressions(VISITS[:5], since=80 * HOUR)},
    "purchases only": {"events": order_events(VISITS)},
    "anonymous purchases": {"events": [row | {"user_id": None} for row in order_events(VISITS)]},
    "orders of one line": {"events": order_events([visit[:1] for visit in VISITS])},
    "carts only": {"events": visit_events(VISITS, "cart")},
    "carts and orders of one line": {
        "events": visit_events(VISITS, "cart") + order_events([visit[:1] for visit in VISITS])
    },
    "no catalogue": {"events": CLICKS, "products": None},
    "null titles": {"events": CLICKS, "products": [row | {"title": None} for row in PRODUCTS]},
    "a history of 1": {"events": CLICKS, "overrides": ["features.history=1"]},
}


def trained(dataset):
    return fit(dataset, ModelConfig(), TrainConfig(epochs=1, checks_per_epoch=1), refit=True)


def served(bundle, dataset, **fields):
    catalogue, request = dataset.catalogue(), RankRequest(user_id="someone", **fields)
    model = Model("v1", dataset.spec, catalogue, bundle.ranker.bind(catalogue))
    items = rank(request, model, dataset.aggregates(), History(), dataset.summary.last + 1, Stopwatch()).items
    return {item["item_id"]: item["score"] for item in items}


def assert_serves(dataset):
    bundle = trained(dataset)
    for triggers in ([], ["tent0"], ["tent0", "lamp0"]):
        scores = served(bundle, dataset, trigger_ids=triggers)
        assert len(scores) == 20 and all(0 <= score <= 1 for score in scores.values())


@pytest.mark.parametrize("name", ODD_LOGS)
def test_an_odd_log_trains_a_model_that_serves(tmp_path, name):
    assert_serves(dataset_of(tmp_path, **ODD_LOGS[name]))


def test_a_data_set_without_targets_trains_a_model_that_serves(tmp_path):
    dataset = dataset_of(tmp_path, CLICKS)
    shutil.rmtree(Layout(dataset.location).targets.url)
    assert_serves(dataset)


def test_the_ranker_learns_from_orders_and_a_stored_bundle_serves_the_same_lists(tmp_path):
    products = [row | {"category": None, "title": None} for row in PRODUCTS]
    dataset = dataset_of(tmp_path, order_events(planted_groups(400)), products)
    bundle, location = trained(dataset), Location(str(tmp_path / "bundle"))

    save_bundle(bundle, location)

    for saved, loaded in ((bundle, load_bundle(location)), (bundle.judged, load_bundle(location / "judged"))):
        for cart in (["tent0"], ["lamp0", "lamp1"]):
            scores = served(loaded, dataset, trigger_ids=cart, k=5)
            assert scores == served(saved, dataset, trigger_ids=cart, k=5)
            assert set(map(kind_of, scores)) == {kind_of(cart[0])}

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from afterclick.config.gate import GateConfig
from afterclick.config.load import load_config
from afterclick.data.prepare import temporary_log
from afterclick.evaluation.evaluate import evaluate
from afterclick.evaluation.gate import decide
from afterclick.evaluation.results import Evaluation
from afterclick.features.offline.build import build_dataset
from afterclick.inference.bundle import Bundle, bundle_location, load_bundle, save_bundle
from afterclick.models.config import ModelConfig
from afterclick.retrieval.retriever import BoundRetriever
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.export import export
from afterclick.training.fit import fit
from tests.released.home import unpack
from tests.support.datasets import champion_of, in_uneven_shards, relabelled
from tests.support.trained import write_small_shop

DIN = ModelConfig(name="din")


@pytest.fixture(scope="module")
def log(trained_shop):
    with temporary_log(trained_shop.config) as (log, _):
        yield log


@pytest.fixture(scope="module")
def model(trained_shop):
    return champion_of(trained_shop)


@pytest.fixture
def folder(tmp_path):
    return Location(str(tmp_path))


@pytest.fixture
def judge(trained_shop, log, model, folder):
    def judge(challenger=model, champion=None, dataset=trained_shop.dataset, **options):
        return evaluate(log, dataset, challenger, champion, folder / "out", **options)

    return judge


def trained(dataset, location, model=DIN, seed=0):
    bundle = fit(dataset, model, TrainConfig(epochs=1, batch_size=256, seed=seed, gpu=False))
    save_bundle(bundle, location)
    return location


def test_the_figures_follow_from_the_predictions_file_and_the_raw_log(trained_shop, judge):
    evaluation = judge()
    events = pd.read_parquet(trained_shop.config_path.parent / "events.parquet")
    since = pd.Timestamp(trained_shop.dataset.summary.test_from, unit="us", tz="UTC")
    shown = events[(events.event == "impression") & (events.timestamp >= since)].set_index(
        ["request_id", "item_id"]
    )
    shown["clicked"] = shown.index.isin(events[events.event == "click"].set_index(shown.index.names).index)
    predictions = pd.read_parquet(evaluation.predictions)
    assert list(predictions) == ["request_id", "item_id", "score"]
    shown = shown.join(predictions.set_index(shown.index.names), validate="1:1")

    def mean_auc(key):
        mixed = [rows for _, rows in shown.groupby(key) if rows.clicked.nunique() == 2]
        return np.mean([roc_auc_score(rows.clicked, rows.score) for rows in mixed])

    test = evaluation.test
    assert (test.impressions, test.clicks) == (len(predictions), shown.clicked.sum())
    assert test.auc == pytest.approx(roc_auc_score(shown.clicked, shown.score))
    assert (test.request_auc, test.user_auc) == pytest.approx((mean_auc("request_id"), mean_auc("user_id")))
    by_trigger = [s.impressions for s in evaluation.slices if s.name != "new users"]
    assert sum(by_trigger) == sum(b.impressions for b in evaluation.calibration) == len(shown)
    assert (evaluation.bundle_fault, evaluation.purchase_auc, evaluation.champion) == (None, None, None)
    assert Evaluation.model_validate_json(evaluation.model_dump_json()) == evaluation


def test_where_the_shops_own_lists_caused_the_clicks_ours_only_inform(judge):
    evaluation = judge()
    assert "most test clicks were on recommendations" in evaluation.lists.inconclusive
    assert {check.name: check.passed for check in decide(evaluation, GateConfig()).checks}["lists"] is None


def test_a_model_whose_retrieval_fails_is_refused(judge, monkeypatch):
    monkeypatch.setattr(BoundRetriever, "retrieve", lambda *_: [][0])
    assert "IndexError" in decide(judge(), GateConfig(enabled=False)).reason


def test_shards_can_be_scored_elsewhere_and_in_any_order(trained_shop, judge, model, tmp_path):
    def elsewhere(function, items):
        return [pickle.loads(pickle.dumps(function))(item) for item in reversed(items)]

    dataset = in_uneven_shards(trained_shop.dataset, tmp_path / "data")
    assert judge(model, model, dataset, mapper=elsewhere) == judge(model, model, dataset)


def test_a_rerun_on_the_same_data_is_compared_on_the_whole_test_window(judge, model):
    evaluation = judge(champion=model)
    assert evaluation.champion.impressions == evaluation.test.impressions
    assert (
        evaluation.champion.difference.low == evaluation.lists.baselines["champion"].mrr_difference.low == 0
    )
    drift = {drift.feature: drift.psi for drift in evaluation.drift}
    assert drift["item_age"] > 0.25 > drift["price"]  # items grow older, and cost the same


def test_a_champion_is_scored_on_its_own_features(trained_shop, judge, log, folder):
    spec = replace(trained_shop.dataset.spec, history=3, attribute="brand", trigger_window=1)
    own = build_dataset(log, spec, folder / "features")
    champion = trained(own, folder / "v1")
    beside, alone = judge(champion=champion), judge(champion, dataset=own)
    assert beside.champion.auc == pytest.approx(alone.test.auc)
    assert beside.lists.baselines["champion"].cases == beside.lists.cases


def test_a_champion_is_not_judged_on_what_it_has_seen(trained_shop, judge, model, folder):
    bundle, test = load_bundle(model), trained_shop.dataset.shards("test")[0].features()
    halfway = int(np.median(test.time))
    for name, until in {"v1": halfway, "v2": int(test.time.max()) + 1}.items():
        save_bundle(Bundle(bundle.ranker, replace(bundle.info, trained_until=until)), folder / name)

    assert (
        judge(champion=folder / "v1").champion.impressions
        == np.diff(test.offsets)[test.time >= halfway].sum()
    )
    assert "cannot be compared with v2" in decide(judge(champion=folder / "v2"), GateConfig()).reason


def test_a_champion_of_the_first_release_gives_lists_by_its_own_retrieval(judge, folder, tmp_path):
    unpack(tmp_path)
    bundle = load_bundle(bundle_location(Settings.from_environment(tmp_path / "home"), "v1"))
    assert bundle.ranker.retriever is None
    save_bundle(Bundle(bundle.ranker, replace(bundle.info, trained_until=0)), folder / "v1")
    lists = judge(champion=folder / "v1").lists
    assert lists.baselines["champion"].cases == lists.cases
    assert 0 < lists.baselines["champion"].hit < 1


def test_a_broken_champion_does_not_block_its_successor(judge, folder):
    evaluation = judge(champion=folder / "v3")
    assert evaluation.champion is None
    assert "Bundle v3 cannot be used" in evaluation.no_champion


def test_random_labels_give_chance_and_are_refused(trained_shop, judge, folder, tmp_path):
    random = np.random.default_rng(0)
    dataset = relabelled(
        trained_shop.dataset, tmp_path / "data", lambda _, f: random.random(len(f.items)) < 0.3
    )
    evaluation = judge(trained(dataset, folder / "v1"), dataset=dataset)
    assert evaluation.test.auc == pytest.approx(0.5, abs=0.04)
    assert not decide(evaluation, GateConfig()).passed


def test_a_test_window_without_clicks_is_refused(trained_shop, judge, model, tmp_path):
    dataset = relabelled(trained_shop.dataset, tmp_path / "data", lambda _, f: np.zeros_like(f.clicked))
    evaluation = judge(champion=model, dataset=dataset)
    assert "undefined" in decide(evaluation, GateConfig()).reason


def test_an_empty_test_window_is_refused(trained_shop, judge, model, tmp_path):
    dataset = in_uneven_shards(trained_shop.dataset, tmp_path / "data")
    dataset = replace(dataset, all_shards=tuple(dataset.shards("train")))
    dataset.save()
    assert "undefined" in decide(judge(champion=model, dataset=dataset), GateConfig()).reason


def test_a_model_that_fails_on_strangers_is_refused(trained_shop, judge, folder):
    fussy = ModelConfig(name="tests.support.workers:FailsOnUnknownItems")
    evaluation = judge(trained(trained_shop.dataset, folder / "v1", fussy))
    assert "KeyError" in decide(evaluation, GateConfig(enabled=False)).reason


def test_a_model_whose_export_scores_differently_is_refused(trained_shop, judge, folder):
    branching = ModelConfig(name="tests.support.workers:BranchesOnLength")
    bundle = load_bundle(trained(trained_shop.dataset, folder / "v1", branching))
    save_bundle(
        Bundle(replace(bundle.ranker, onnx=export(bundle.ranker.network)), bundle.info), folder / "v2"
    )
    assert judge(folder / "v1").bundle_fault is None
    assert "not `exportable`" in decide(judge(folder / "v2"), GateConfig(enabled=False)).reason


def test_purchases_are_evaluated_where_they_are_predicted(trained_shop, judge, folder):
    assert (
        0.5 < judge(trained(trained_shop.dataset, folder / "v1", ModelConfig(name="mmoe"))).purchase_auc < 1
    )


@pytest.mark.system
def test_by_default_an_equal_retrain_passes_and_a_clearly_worse_model_does_not(folder, tmp_path):
    config = load_config(write_small_shop(tmp_path / "shop", requests=15_000))
    with temporary_log(config) as (log, _):
        dataset = build_dataset(log, config.features.spec(), folder / "features")
        champion = trained(dataset, folder / "v1")
        retrain, worse = (
            decide(evaluate(log, dataset, challenger, champion, folder / "out"), GateConfig())
            for challenger in (
                trained(dataset, folder / "v2", seed=1),
                trained(dataset, folder / "v3", ModelConfig(name="wdl", counts=False)),
            )
        )
    assert retrain.passed
    assert "beyond gate.margin" in worse.reason


def test_a_robots_impressions_are_predicted_but_not_judged(trained_shop, model, folder, tmp_path):
    shop = shutil.copytree(trained_shop.config_path.parent, tmp_path / "shop")
    events = pd.read_parquet(shop / "events.parquet")
    shown = {"event": "impression", "user_id": "bot", "timestamp": events["timestamp"].max()}
    robot = pd.DataFrame([shown | {"request_id": f"bot{n}", "item_id": f"i{n % 100}"} for n in range(5000)])
    pd.concat([events, robot, robot.assign(event="click")]).to_parquet(shop / "events.parquet")
    config = load_config(shop / "afterclick.yaml", [])

    with temporary_log(config) as (log, scratch):
        dataset = build_dataset(log, config.features.spec(), scratch / "dataset")
        found = evaluate(log, dataset, model, None, folder / "out")

    predictions = pd.read_parquet(found.predictions)
    assert predictions["request_id"].str.startswith("bot").sum() == 5000
    usual = trained_shop.run.read("evaluate")["evaluation"]["test"]
    assert (found.test.impressions, found.test.clicks) == pytest.approx(
        (usual["impressions"], usual["clicks"]), rel=0.05
    )

"""From a team's Feast repository to served scores. Only its features explain the clicks in this shop."""

import json
import shutil
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from feast.types import Float64, String

import afterclick
from afterclick import metrics
from afterclick.config.load import load_config
from afterclick.config.recipe import Recipe
from afterclick.deployment.store import open_deployments
from afterclick.evaluation.compare.baselines import boosted_trees
from afterclick.features.external.repository import Repository
from afterclick.features.keys import NO_KEY, key_of
from afterclick.inference import candidates
from afterclick.inference.bundle import bundle_location, load_bundle
from afterclick.online.catalogue import update_catalogue
from afterclick.serving import external_features
from afterclick.settings import Settings
from tests.support.server import eventually, in_process, rank
from tests.support.team_repo import TeamRepo
from tests.support.trained import run_steps, run_until_gate

USERS, ITEMS = [f"u{n}" for n in range(300)], [f"i{n}" for n in range(60)]
START, REQUESTS, LIST = pd.Timestamp("2024-01-01", tz="UTC"), 2400, 6
FEATURES = {"users": ["people:mood", "people:tier"], "items": ["goods:deal", "goods:badge"]}
SETTINGS = ("train.epochs=4", "train.batch_size=256", "gate.enabled=false")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The values are drawn afresh just before each request, so no id or count can stand in for them."""
    folder, random = tmp_path_factory.mktemp("external"), np.random.default_rng(0)
    times = START + pd.to_timedelta(np.arange(REQUESTS) * 5, "min")
    before = times - pd.Timedelta(seconds=1)
    people = pd.DataFrame({"customer": random.choice(USERS, REQUESTS), "at": before})
    people = people.assign(mood=random.normal(size=REQUESTS), tier=random.choice(["low", "high"], REQUESTS))
    shown = np.concatenate([random.choice(ITEMS, LIST, replace=False) for _ in range(REQUESTS)])
    goods = pd.DataFrame({"sku": shown, "at": before.repeat(LIST), "deal": random.normal(size=len(shown))})
    goods["badge"] = random.choice(["none", "new"], len(shown))

    viewers = people.loc[people.index.repeat(LIST)].reset_index(drop=True)
    signals = [viewers["mood"], viewers["tier"] == "high", goods["deal"], goods["badge"] == "new"]
    logits = signals[0] + 2 * signals[1] + signals[2] + 2 * signals[3] - 3
    log = pd.DataFrame({"timestamp": times.repeat(LIST), "user_id": viewers["customer"], "item_id": shown})
    log = log.assign(request_id=[f"r{n // LIST}" for n in log.index])
    log.assign(clicked=random.logistic(size=len(log)) < logits).to_parquet(folder / "events.parquet")

    team = TeamRepo(folder / "team")
    for name, rows, number, text in ("people", people, "mood", "tier"), ("goods", goods, "deal", "badge"):
        team.define(name, rows, {number: Float64, text: String})
        team.put_online(name, rows)
    content = {"data": {"events": "events.parquet"}, "features": {"feast": {"repo": "team", **FEATURES}}}
    (folder / "afterclick.yaml").write_text(json.dumps(content))
    config, settings = (
        load_config(folder / "afterclick.yaml", SETTINGS),
        Settings.from_environment(folder / "home"),
    )
    run = run_steps(config, settings)
    dataset = afterclick.load_dataset(run.challengers[0].dataset.url)
    return SimpleNamespace(**locals())


@pytest.fixture
def home(shop, tmp_path):
    return Settings.from_environment(shutil.copytree(shop.settings.home, tmp_path / "home"))


@pytest.fixture
def computed(monkeypatch):
    """The features of each request that a replica ranks."""
    found, compute = [], candidates.request_features
    monkeypatch.setattr(
        candidates, "request_features", lambda *a, **k: found.append(compute(*a, **k)) or found[-1]
    )
    return found


def test_each_planted_signal_is_learnt(shop):
    evaluation = shop.run.challengers[0].read("evaluate")["evaluation"]
    assert evaluation["test"]["auc"] > 0.78 and evaluation["bundle_fault"] is None
    scored = shop.log.reset_index().merge(pd.read_parquet(evaluation["predictions"]))
    planted = np.column_stack([*(signal[scored["index"]] for signal in shop.signals), np.ones(len(scored))])
    weights = np.linalg.lstsq(planted, np.log(scored["score"] / (1 - scored["score"])))[0]
    assert (weights[:4] > 0.4).all(), weights

    (test,) = (shard.features() for shard in shop.dataset.shards("test"))
    assert metrics.auc(test.clicked, boosted_trees(shop.dataset, 0, 1)(test)) > 0.7


def test_serving_gives_the_scores_of_the_point_in_time_join(shop, home):
    rows = []
    with in_process(home) as client:
        eventually(lambda: not rank(client)["degraded"])
        for number, user_id in enumerate([*USERS[:5], "nobody"]):
            at = shop.times[-1] + pd.Timedelta(seconds=120 + 20 * number)  # before the next refresh
            reply = rank(client, user_id=user_id, candidates=[*ITEMS, "unknown"], timestamp=at.isoformat())
            assert not reply["degraded"]
            rows += [{"user_id": user_id, "timestamp": at, **item} for item in reply["items"]]
    frame = pd.DataFrame(rows)
    offline = afterclick.score(load_bundle(bundle_location(home, "v1")), shop.dataset, frame)
    assert frame["score"].tolist() == pytest.approx(offline.tolist(), abs=1e-4)
    assert frame["score"].std() > 0.1


def test_lists_in_bulk_read_the_same_values(home):
    with in_process(home) as client:
        eventually(lambda: not rank(client)["degraded"])
        at = client.get("/readyz").json()["now"]
        served = rank(client, candidates=None, timestamp=at)["items"]

    found = afterclick.recommend(users=["u1"], home=home.home, timestamp=at)

    assert list(found["score"]) == pytest.approx([item["score"] for item in served], abs=1e-5)


def test_items_come_from_memory_and_are_renewed(shop, home, computed, monkeypatch, tmp_path):
    reads, online = [], Repository.online
    monkeypatch.setattr(Repository, "online", lambda self, *a: reads.append(a[:2]) or online(self, *a))

    def deal(value):
        row = {"sku": ["fresh"], "at": [START + pd.Timedelta(days=value)], "deal": [value], "badge": ["new"]}
        shop.team.put_online("goods", pd.DataFrame(row))

    def served():
        rank(client, candidates=["fresh"])
        return computed[-1].column("goods:deal")[0], computed[-1].item_categories[0, 0]

    with in_process(home) as client:
        eventually(lambda: not rank(client)["degraded"])
        reads.clear()
        rank(client)
        assert reads == [("user", ["u1"])]

        deal(1.0)
        (tmp_path / "new.csv").write_text("item_id,price\nfresh,1\n")
        update_catalogue(home, tmp_path / "new.csv")
        eventually(lambda: served() == (1.0, key_of("new")))
        assert [ids for entity, ids in reads if entity == "item"] == [["fresh"]]

        deal(2.0)
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 301)
        monkeypatch.setattr(external_features, "time", later)
        eventually(lambda: served()[0] == 2.0)


def test_a_store_that_hangs_gives_missing_values_and_a_degraded_reply(home, computed, monkeypatch):
    is_well, online = threading.Event(), Repository.online
    monkeypatch.setattr(Repository, "online", lambda *a: is_well.wait(30) and online(*a))
    is_well.set()
    with in_process(home) as client:
        eventually(lambda: not rank(client)["degraded"])
        assert np.isfinite(computed[-1].column("people:mood")).all()
        is_well.clear()
        started = time.monotonic()
        assert all(rank(client)["degraded"] for _ in range(20))
        assert time.monotonic() - started < 3  # only the first waits for the deadline
        assert np.isnan(computed[-1].column("people:mood")).all() and computed[-1].context[0, -1] == NO_KEY
        assert np.isfinite(computed[-1].column("goods:deal")).all()
        is_well.set()
        eventually(lambda: not rank(client)["degraded"])


@pytest.fixture
def without_repository(shop):
    moved = (shop.team.folder / "feature_store.yaml").rename(shop.folder / "moved.yaml")
    yield
    moved.replace(shop.team.folder / "feature_store.yaml")


def test_a_replica_starts_without_the_repository(home, computed, without_repository):
    with in_process(home) as client:
        reply = rank(client)
    assert reply["degraded"] and reply["model"] == "v1" and np.isnan(computed[-1].column("goods:deal")).all()


def test_a_retrain_keeps_them_and_the_gate_scores_the_champion_with_them(shop, home):
    plain = load_config(shop.folder / "afterclick.yaml", ["features.feast=null", "train.epochs=1"])
    planned = open_deployments(home).dry_run().plan(*_own(plain, home), retrain=True)
    assert [planned.recipes[model.recipe].features for model in planned.models] == [shop.dataset.spec]

    (challenger,) = run_until_gate(plain, home).challengers
    champion = challenger.read("evaluate")["evaluation"]["champion"]
    assert champion["auc"] > 0.78 and champion["challenger_auc"] < 0.6


def _own(config, settings):
    return Recipe.of(config.features.spec(), config.model, config.train), config.deploy, settings


def test_a_champion_whose_features_are_gone_can_be_replaced(shop, home, without_repository):
    plain = load_config(shop.folder / "afterclick.yaml", ["features.feast=null", "train.epochs=1"])
    (challenger,) = run_until_gate(plain, home).challengers
    assert "no feature_store.yaml" in challenger.read("evaluate")["evaluation"]["no_champion"]

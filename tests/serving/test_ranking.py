import math
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from afterclick.deployment.store import open_deployments
from afterclick.serving import loaded_models
from tests.support.server import ITEMS, in_process, item_ids, rank
from tests.support.studies import record


@pytest.fixture(scope="module")
def category_of(trained_shop):
    items = pq.read_table(trained_shop.config_path.with_name("items.parquet")).to_pylist()
    return {item["item_id"]: item["category"] for item in items}


def scores_of(reply):
    return {item["item_id"]: item["score"] for item in reply["items"]}


def test_candidates_come_back_best_first(client):
    reply = rank(client, trigger_id="i7")
    scores = list(scores_of(reply).values())

    assert (reply["model"], reply["arm"], reply["trigger_id"]) == ("v1", "champion", "i7")
    assert reply["calibrated"] and not reply["degraded"]
    assert sorted(item_ids(reply)) == sorted(ITEMS)
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] < scores[0] < 1
    assert item_ids(rank(client, trigger_id="i7", k=3)) == item_ids(reply)[:3]


def test_a_candidate_scores_the_same_alone_as_in_a_list(client):
    together = scores_of(rank(client, trigger_id="i7", candidates=ITEMS[::-1]))

    for item_id in ITEMS[:5]:
        alone = scores_of(rank(client, trigger_id="i7", candidates=[item_id]))
        assert alone[item_id] == pytest.approx(together[item_id], abs=1e-4)


def test_the_trigger_moves_the_scores(client):
    assert scores_of(rank(client, trigger_id="i7")) != scores_of(rank(client, trigger_id="i8"))


def test_unknown_ids_get_finite_scores_and_survive_exactly(client):
    strangers = ["007", "7", "NA", "é<b>'\"", str(2**53 + 1)]

    reply = rank(client, user_id="nobody", trigger_id="nothing", candidates=strangers, context={"new": "x"})

    assert sorted(item_ids(reply)) == sorted(strangers)
    assert all(math.isfinite(score) for score in scores_of(reply).values())


def test_repeated_and_excluded_candidates_are_dropped(client):
    assert item_ids(rank(client, candidates=["i1", "i2", "i1"], exclude=["i2", "i9"])) == ["i1"]
    assert rank(client, candidates=["i1"], exclude=["i1"], explain=True, max_per_category=1)["items"] == []
    assert rank(client, candidates=[])["items"] == []


def test_recall_supplies_candidates(client):
    reply = rank(client, trigger_id="i7", candidates=None)
    others = rank(client, trigger_id="i7", candidates=None, exclude=item_ids(reply))

    assert len(reply["items"]) == len(others["items"]) == 20
    assert not {"i7", *item_ids(reply)} & set(item_ids(others))
    assert len(rank(client, user_id="nobody", candidates=None, k=50)["items"]) == 50


def test_a_cap_keeps_the_best_of_each_category(client, category_of):
    seen, expected = Counter(), []
    for item_id in item_ids(rank(client, trigger_id="i7")):
        seen[category_of[item_id]] += 1
        expected += [item_id] * (seen[category_of[item_id]] <= 2)

    assert item_ids(rank(client, trigger_id="i7", max_per_category=2, k=8)) == expected[:8]
    assert len(rank(client, candidates=["new1", "new2"], max_per_category=1)["items"]) == 2


def test_bids_change_the_order_but_not_the_scores(client):
    plain = scores_of(rank(client, trigger_id="i7"))
    best, *_, worst = plain
    bids = {best: 0, worst: 1000}

    reply = rank(client, trigger_id="i7", bids=bids)

    assert item_ids(reply) == sorted(plain, key=lambda item_id: -plain[item_id] * bids.get(item_id, 1))
    assert scores_of(reply) == pytest.approx(plain, abs=1e-4)


def test_an_uncalibrated_model_refuses_bids(trained_home, monkeypatch):
    bundle = loaded_models.load_bundle(loaded_models.bundle_location(trained_home, "v1"))
    uncalibrated = replace(bundle, ranker=replace(bundle.ranker, calibrated=False))
    monkeypatch.setattr(loaded_models, "load_bundle", lambda _: uncalibrated)

    with in_process(trained_home) as client:
        refusal = client.post("/v1/rank", json={"user_id": "u1", "bids": {"i1": 2}})

        assert not rank(client)["calibrated"]
    assert refusal.status_code == 422
    assert refusal.json()["detail"].startswith("bids: ")


def test_explain_gives_the_intensity_and_each_kind_of_intent(client, category_of):
    reply = rank(client, trigger_id="i7", explain=True)

    assert 0 <= reply["intensity"] <= 1
    for item in reply["items"]:
        similar = category_of[item["item_id"]] == category_of["i7"]
        assert item["intent"] in (["similar"] if similar else ["complementary", "trending"])
    assert "intensity" not in rank(client)


def test_passthrough_keeps_the_callers_order(trained_home):
    open_deployments(trained_home).promote("passthrough")

    with in_process(trained_home) as client:
        reply = rank(client, candidates=["i9", "new", "i2", "i5"], exclude=["i2"], bids={"i5": 9})

    assert (reply["model"], item_ids(reply), reply["calibrated"]) == (
        "passthrough",
        ["i9", "new", "i5"],
        False,
    )


def test_passthrough_recalls_from_the_counts_of_the_model_that_it_replaced(trained_home):
    with in_process(trained_home) as client:
        retrieved = item_ids(rank(client, candidates=None, k=2000))
    open_deployments(trained_home).promote("passthrough")

    with in_process(trained_home) as client:
        reply = rank(client, candidates=None, k=2000)

    assert (reply["model"], reply["degraded"]) == ("passthrough", False)
    assert sorted(item_ids(reply)) == sorted(retrieved)


@pytest.mark.parametrize("beside_a_model", [False, True])
def test_without_aggregates_counts_passthrough_ranks_but_cannot_recall(local_settings, beside_a_model):
    deployments = open_deployments(local_settings)
    deployments.promote("passthrough")
    if beside_a_model:
        deployments.start_holdout("h", 0.0001, version=record(deployments, "din"))

    with in_process(local_settings) as client:
        reply = rank(client, explain=True)
        refusal = client.post("/v1/rank", json={"user_id": "u1"})

    assert (reply["model"], item_ids(reply)) == ("passthrough", ITEMS)
    assert refusal.status_code == 422
    assert refusal.json()["detail"].startswith("candidates: ")

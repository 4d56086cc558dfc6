from concurrent.futures import ThreadPoolExecutor

from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.deployment.store import open_deployments
from afterclick.experiments.report import experiment_report
from afterclick.online.forget import forget
from afterclick.online.store import OnlineHistories
from afterclick.serving.event_queue import EventQueue
from tests.support.server import (
    click,
    copy_version,
    eventually,
    in_process,
    item_ids,
    rank,
    send,
)


def test_a_click_shapes_the_very_next_request_on_any_replica(client, shared_home):
    with in_process(shared_home) as other:
        before = rank(other, user_id="fresh")
        assert send(client, click("fresh", "i7")) == {"accepted": 1, "duplicates": 0}
        after = rank(other, user_id="fresh")

    assert (before["trigger_id"], after["trigger_id"]) == (None, "i7")
    assert before["items"] != after["items"]


def test_scores_are_the_same_whether_or_not_the_triggers_click_has_arrived(client):
    send(client, click("early", "i7"))

    assert (
        rank(client, user_id="early", trigger_id="i7")["items"]
        == rank(client, user_id="late", trigger_id="i7")["items"]
    )


def test_recall_and_scores_are_the_same_for_a_derived_trigger_as_for_a_given_one(client):
    send(client, click("derived", "i7"))

    derived = rank(client, user_id="derived", candidates=None, k=2000)

    assert "i7" not in item_ids(derived)
    assert (
        derived["items"] == rank(client, user_id="derived", candidates=None, k=2000, trigger_id="i7")["items"]
    )


def test_concurrent_clicks_all_survive_and_retries_count_once(client, shared_home):
    clicks = [click("busy", f"i{number}", event_id=f"busy-{number}") for number in range(8)]

    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda event: send(client, event), clicks * 2))

    [history] = OnlineHistories(shared_home).read(["busy"])
    assert sorted(event.item_id for event in history.events("click")) == [
        event["item_id"] for event in clicks
    ]
    assert sum(receipt["accepted"] for receipt in receipts) == sum(r["duplicates"] for r in receipts) == 8


def test_a_batch_from_the_future_is_refused_before_it_can_share_a_commit(client, monkeypatch):
    monkeypatch.setattr(EventQueue, "submit", None)

    answer = client.post("/v1/events", json={"events": [click("u1", "i1", timestamp="2999-01-01T00:00:00Z")]})

    assert (answer.status_code, answer.json()["detail"].split(";")[0]) == (
        422,
        "timestamp: too far in the future",
    )


def test_an_unknown_request_id_is_accepted_and_flagged(client):
    borrowed = rank(client, user_id="u2")["request_id"]

    receipt = send(client, click("u3", "i1", request_id=borrowed), click("u3", "i2", request_id="made up"))

    assert receipt == {"accepted": 2, "duplicates": 0, "unknown_requests": 2}


def test_events_count_in_the_arm_that_served_them_whatever_the_client_says(trained_home):
    deployments = open_deployments(trained_home)
    deployments.start_experiment("e", [copy_version(trained_home, "other")], 0.5)

    with in_process(trained_home) as client:
        reply = rank(client, k=10)
        claims = {"request_id": reply["request_id"], "arm": "holdout", "model": "v9", "trigger_id": "i2"}
        seen = [click("u1", item_id, event="impression", **claims) for item_id in item_ids(reply)[:4]]
        send(client, *seen, click("u1", item_ids(reply)[0], **claims))
        send(client, click("u1", item_ids(reply)[0], event="purchase", value=100, revenue=10))

    arm = experiment_report(deployments, "e").arms[reply["arm"]]
    assert (arm.users, arm.impressions, arm.ctr, arm.gmv, arm.revenue) == (1, 4, 0.25, 100, 10)


def test_a_catalogue_update_takes_effect_without_retraining(trained_home, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,available\ni3,false\nnew,true\n")

    with in_process(trained_home) as client:
        update = CliRunner().invoke(
            app, ["catalogue", "update", f"{tmp_path}/items.csv", f"--home={trained_home.home}"]
        )
        assert update.exit_code == 0, update.output
        eventually(lambda: "i3" not in item_ids(rank(client)))
        retrieved = item_ids(rank(client, candidates=None, k=2000))

    assert "new" in retrieved
    assert "i3" not in retrieved


def refuse(self, user_ids):
    raise ConnectionError


def test_a_replica_drops_its_own_copy_of_a_forgotten_user(trained_home, monkeypatch):
    with in_process(trained_home) as client:
        send(client, click("u1", "i7"))
        assert rank(client)["trigger_id"] == "i7"
        forget(trained_home, "u1")
        monkeypatch.setattr(OnlineHistories, "read", refuse)

        eventually(lambda: rank(client)["trigger_id"] is None, 10)
        assert rank(client)["degraded"]


def test_without_the_online_store_replies_are_degraded_and_counted(trained_home, monkeypatch):
    with in_process(trained_home) as client:
        send(client, click("u1", "i7"))
        eventually(lambda: not rank(client)["degraded"])
        with monkeypatch.context() as outage:
            outage.setattr(OnlineHistories, "read", refuse)
            reply = rank(client)
        eventually(lambda: not rank(client)["degraded"])
        metrics = client.get("/metrics").text

    assert (reply["degraded"], reply["trigger_id"], len(reply["items"])) == (True, "i7", 30)
    [counted] = [
        line for line in metrics.splitlines() if line.startswith("afterclick_degraded_replies_total")
    ]
    assert float(counted.split()[-1]) >= 1

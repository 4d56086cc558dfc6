"""Customers, consent and refunds, through HTTP, on SQLite and on PostgreSQL with Redis."""

import random
import shutil
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

from afterclick.clock import DAY, SECOND, iso, micros
from afterclick.data import writer
from afterclick.data.customers import customer_history_id
from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.eventlog.request_ids import ANONYMOUS
from afterclick.eventlog.tables import requests
from afterclick.experiments.report import experiment_report
from afterclick.features.live import request_features
from afterclick.online.forget import forget
from afterclick.online.materialize import materialize
from afterclick.online.recovery import _WHOLE, Recovery, _marker
from afterclick.serving import deadline, service
from tests.support.online import Replica, build, online_config, online_dataset
from tests.support.server import click, eventually, in_process, rank, send

__all__ = ["online_config", "online_dataset"]


@pytest.fixture(params=["sqlite", "postgresql and redis"])
def settings(request, local_settings, monkeypatch):
    monkeypatch.setattr(deadline, "DEADLINE_SECONDS", 30)
    monkeypatch.setattr(service, "LOGIN_SECONDS", 30)
    if request.param == "sqlite":
        return local_settings
    urls = {"database_url": "postgresql_url", "redis_url": "redis_url"}
    return replace(local_settings, **{key: request.getfixturevalue(name) for key, name in urls.items()})


@pytest.fixture
def shop(settings, online_dataset):
    """With two arms, whose replies show a history by the trigger that they derive from it."""
    materialize(online_dataset, settings)
    deployments = open_deployments(settings)
    deployments.promote(PASSTHROUGH)
    deployments.start_experiment("trial", [PASSTHROUGH], 0.5)
    with in_process(settings) as client:
        yield client


def trigger(client, user_id, customer_id=None, **more):
    reply = rank(client, user_id=user_id, customer_id=customer_id, **more)
    assert not reply["degraded"]
    return reply["trigger_id"]


def test_a_customers_visitors_share_a_history_that_no_other_customer_sees_and_each_keeps_their_own(shop):
    send(shop, click("tablet", "i1"))
    assert trigger(shop, "phone", "ann") is None
    assert [trigger(shop, "tablet", "ann"), trigger(shop, "phone", "ann")] == ["i1", "i1"]
    assert [trigger(shop, user_id) for user_id in ("tablet", "phone", "ann")] == ["i1", None, None]

    send(shop, click("tablet", "i2"))  # logged out, and then ann again
    assert [trigger(shop, "tablet"), trigger(shop, "phone", "ann")] == ["i2", "i1"]
    assert trigger(shop, "tablet", "ann") == "i2"

    send(shop, click("tablet", "i3"))  # whose, is not known
    assert trigger(shop, "tablet", "bob") is None
    send(shop, click("tablet", "i4", customer_id="bob"))
    assert [trigger(shop, "phone", "ann"), trigger(shop, "work", "bob")] == ["i2", "i4"]
    assert [trigger(shop, user_id) for user_id in ("tablet", "phone", "work")] == ["i4", None, None]

    arms = [[rank(shop, user_id=f"v{n}", customer_id=c)["arm"] for n in range(8)] for c in (None, "ann")]
    assert arms[0] == arms[1] and len(set(arms[0])) == 2


def test_without_consent_nothing_is_read_and_nothing_is_stored_under_the_user(shop, settings, online_dataset):
    send(shop, click("known", "i1", customer_id="ann"), click("guest", "i1"))
    assert [trigger(shop, *who, personalise=False) for who in (("known", "ann"), ("guest",))] == [None, None]

    reply = rank(shop, user_id="private", customer_id="private", personalise=False)
    shown = [
        click("private", "i2", event=kind, request_id=reply["request_id"]) for kind in ("impression", "click")
    ]
    assert send(shop, *shown, click("private", "i3", personalise=False)) == {"accepted": 3, "duplicates": 0}

    replica = Replica(settings, online_dataset)
    eventually(lambda: [row.user_id for row in replica.rows(requests)] == [ANONYMOUS] * 3)
    assert not any(replica.history(name).item_ids for name in ("private", ANONYMOUS))
    assert not any(b"private" in file.read_bytes() for file in settings.home.rglob("*") if file.is_file())
    report = experiment_report(open_deployments(settings), "trial")
    assert [arm.users for arm in report.arms.values()] == [0, 0]


def test_a_refund_lowers_gmv_in_the_report(shop, settings):
    reply = rank(shop)
    lines = [
        click("u1", item_id, event="purchase", value=value, order_id="o", request_id=request_id)
        for item_id, value, request_id in (
            ("i1", 0.1, reply["request_id"]),
            ("i2", 60, reply["request_id"]),
            ("i3", 5, None),
        )
    ]

    def gmv():
        arm = experiment_report(open_deployments(settings), "trial").arms[reply["arm"]]
        return arm.gmv, arm.total_gmv

    part = click("u1", "i2", event="refund", value=20, event_id="r")
    assert send(shop, *lines, part, part) == {"accepted": 4, "duplicates": 1}
    assert gmv() == pytest.approx((40.1, 45.1))
    send(shop, {"event": "refund", "user_id": "u1", "order_id": "o", "value": 1000})
    assert gmv() == (0, 0)

    refused = shop.post("/v1/events", json={"events": [{"event": "purchase", "user_id": "u1"}]})
    assert (refused.status_code, refused.json()) == (422, {"detail": "events[0].item_id: Field required"})


VISITORS, CUSTOMERS = ["u1", "u6", "u3", "new", "other"], ["ann", "bob", "u1", "cat"]


def with_customers(online_config, folder):
    """The shop's files, in which u6 is ann's for a while, and u3 is ann's and then bob's."""
    shop = shutil.copytree(online_config.parent, folder)
    events = pd.read_parquet(shop / "events.parquet")
    when, user = events.groupby("user_id")["timestamp"].rank(pct=True), events["user_id"]
    events["customer_id"] = None
    events.loc[user.isin(["u6", "u3"]) & when.between(0.3, 0.5), "customer_id"] = "ann"
    events.loc[(user == "u3") & when.between(0.7, 0.8), "customer_id"] = "bob"
    events.to_parquet(shop / "events.parquet")
    return shop / online_config.name


def visit_at_random(client, chance, now):
    """Logins, logouts and shared devices, with events that come late, twice, and with or without ids."""
    late, logged_in = [], dict.fromkeys(VISITORS)
    for step in range(70):
        now += chance.choice([SECOND, 100 * SECOND])
        user_id = chance.choice(VISITORS)
        if chance.random() < 0.5:
            logged_in[user_id] = chance.choice([None, None, *CUSTOMERS[: 1 + step // 15]])
        who = {"user_id": user_id, "customer_id": logged_in[user_id], "personalise": chance.random() > 0.1}
        items = [f"i{number}" for number in chance.sample(range(60), 4)]
        reply = rank(client, **who, candidates=items, timestamp=iso(now))
        assert not reply["degraded"]

        named = who if chance.random() < 0.5 else {"user_id": user_id}
        request = {"request_id": reply["request_id"], "timestamp": iso(now + 10)}
        events = [named | request | {"event": "impression", "item_id": item_id} for item_id in items]
        events.append(named | request | {"event": "click", "item_id": items[0], "timestamp": iso(now + 20)})
        # Enough purchases to overflow a row.
        for number, kind in enumerate(["click", "cart", *["purchase"] * 19][: chance.choice([0, 1, 2, 21])]):
            own = {"event": kind, "item_id": f"i{chance.randrange(60)}", "event_id": f"{step} {number}"}
            events.append(named | own | {"timestamp": iso(now + 30 + number)})
        delayed = [event for event in events if chance.random() < 0.3]
        send(client, *(event for event in events if event not in delayed))
        if chance.random() < 0.3:
            send(client, *late, *events[:2])
            late = []
        late += delayed
    send(client, *late)


def contents(replica):
    names = [*VISITORS, *map(customer_history_id, CUSTOMERS)]
    return {name: replace(replica.history(name), through=0) for name in names}


def lose_the_store(replica):
    for name in [
        *contents(replica),
        _WHOLE,
        _marker(Recovery(replica.engine, replica.settings, None)._current()),
    ]:
        replica.store.delete(name)


def test_training_and_every_rebuild_agree_with_what_was_served(
    settings, online_config, tmp_path, monkeypatch
):
    monkeypatch.setattr(writer, "EVENTS_PER_PARTITION", 3000)
    config = with_customers(online_config, tmp_path / "shop")
    dataset = build(config, tmp_path / "first")
    materialize(dataset, settings)
    open_deployments(settings).promote(PASSTHROUGH)

    served, answer = {}, service.Service._rank

    def remembering(self, request, now, assignment, model, inputs, stopwatch):
        reply = answer(self, request, now, assignment, model, inputs, stopwatch)
        served[reply["request_id"]] = request, now, reply["trigger_id"], inputs.history
        return reply

    monkeypatch.setattr(service.Service, "_rank", remembering)
    with in_process(settings) as client:
        start = micros(pd.Timestamp(client.get("/readyz").json()["now"])) + 60 * SECOND
        visit_at_random(client, random.Random(len(settings.redis_url or "") > 0), start)
    replica = Replica(settings, dataset)
    live = contents(replica)
    assert sum(bool(row.item_ids) for name, row in live.items() if name not in VISITORS) >= 3

    trained = build(config, tmp_path / "second", server=replica)
    aggregates, catalogue = trained.aggregate_history(), trained.catalogue()
    for shard in trained.all_shards:
        features, ids = shard.features(), shard.ids().to_pandas()
        for index, (request_id, lines) in enumerate(ids.groupby("request_id", sort=False)):
            if request_id in served:
                request, now, trigger_id, history = served.pop(request_id)
                asked = {"user_id": request.user_id, "now": now, "trigger_id": trigger_id, "context": {}}
                items, offline = lines["item_id"].tolist(), features.take([index])
                online = request_features(
                    trained.spec, catalogue, aggregates, history, candidates=items, **asked
                )
                for name in {field.name for field in fields(offline)} - {"clicked", "purchased"}:
                    np.testing.assert_array_equal(getattr(online, name), getattr(offline, name), name)
    assert not served

    lose_the_store(replica)
    replica.maintenance.catch_up()
    assert contents(replica) == live, "rebuilt from the log"
    assert replica.maintenance.retain(start + 100 * DAY)
    lose_the_store(replica)
    replica.maintenance.catch_up()
    assert contents(replica) == live, "rebuilt from the archive"
    materialize(trained, settings)
    assert contents(replica) == live, "materialized"

    forget(settings, "ann", is_customer=True)
    left = contents(replica)
    assert any(0 < sum(left[name].totals) < sum(live[name].totals) for name in VISITORS)
    assert left[customer_history_id("bob")] == live[customer_history_id("bob")]
    lose_the_store(replica)
    replica.maintenance.catch_up()
    assert contents(replica) == left, "rebuilt after forgetting"
    materialize(build(config, tmp_path / "third", server=replica), settings)
    assert contents(replica) == left, "materialized after forgetting"

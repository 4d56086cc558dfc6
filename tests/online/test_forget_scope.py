"""Forgetting customers."""

import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

from afterclick.cli.online import app
from afterclick.clock import DAY, SECOND
from afterclick.data.customers import LOGIN, customer_history_id, history_id
from afterclick.errors import InputError
from afterclick.eventlog.archive import read_events
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.tables import orders
from afterclick.online.forget import forget
from afterclick.online.materialize import materialize
from tests.support.online import Replica, build

ANN, BOB = "ann@example.com", "bob"


def buy(replica, user_id, item_id, customer_id=None):
    replica.now += SECOND
    served, recorder = replica.served(user_id, customer_id=customer_id), RequestRecorder(replica.engine)
    recorder.add(request := replica.signer.sign(served), served, [item_id])
    recorder.flush()
    replica.ingest.add([Incoming("purchase", user_id, item_id, request_id=request)])


def bought(replica, customer_id=None, user_id=None):
    return [event.item_id for event in replica.history(history_id(user_id, customer_id)).events("purchase")]


@pytest.mark.parametrize("days", [0, 100], ids=["in the database", "archived"])
def test_a_customer_goes_from_every_device_and_leaves_the_others_events(
    database_settings, online_dataset, days
):
    materialize(online_dataset, database_settings)
    replica = Replica(database_settings, online_dataset)
    on_the_tablet = [("b1", None), ("b2", BOB), ("either", None), ("a1", ANN), ("a2", None), ("a3", ANN)]
    for item_id, customer_id in [*on_the_tablet, ("b3", BOB), ("b4", None)]:
        buy(replica, "tablet", item_id, customer_id)
    for item_id, customer_id in [("a4", None), ("a5", ANN), ("a6", None)]:
        buy(replica, "her phone", item_id, customer_id)
    replica.maintenance.retain(replica.now + days * DAY)
    assert bought(replica, ANN) == ["a1", "a2", "a3", "a4", "a5"]
    assert bought(replica, user_id="her phone") == ["a4", "a5", "a6"]

    with pytest.raises(InputError, match="2 customers have logged in as the visitor 'tablet'"):
        forget(replica.settings, "tablet")
    assert forget(replica.settings, "her phone") == {
        "events": 7,
        "requests": 7,
        "histories": 3,
        "visitors": 2,
    }

    logged = read_events(replica.engine, replica.settings, 0, replica.now + 1)
    kept = [item_id for chunk in logged for item_id in chunk["item_id"].to_pylist()]
    assert kept == [order.item_id for order in replica.rows(orders)] == ["b1", "b2", "b3", "b4"]
    assert bought(replica, user_id="tablet") == kept
    buy(replica, "tablet", "b5", BOB)
    assert (bought(replica, ANN), bought(replica, BOB)) == ([], ["b1", "b2", "b3", "b4", "b5"])
    files = [file.read_bytes() for file in replica.settings.home.rglob("*") if file.is_file()]
    assert not any(name.encode() in content for content in files for name in (ANN, "her phone"))


def test_no_run_brings_a_customer_back_from_the_files(local_settings, online_config, tmp_path):
    config = shutil.copytree(online_config.parent, tmp_path / "shop") / online_config.name
    events = pd.read_parquet(config.with_name("events.parquet"))
    when, user = events.groupby("user_id")["timestamp"].rank(pct=True), events["user_id"]
    events["customer_id"] = None
    events.loc[(user == "u6") & when.between(0.2, 0.4), "customer_id"] = BOB
    events.loc[user.isin(["u9", "u6"]) & when.between(0.6, 0.8), "customer_id"] = ANN
    events.to_parquet(config.with_name("events.parquet"))
    materialize(before := build(config, tmp_path / "before"), local_settings)
    replica = Replica(local_settings, before)
    for user_id, customer_id in [("u3", ANN), ("u3", "cat"), ("u4", "dan"), ("u4", ANN)]:
        replica.now += SECOND
        replica.ingest.add([Incoming(LOGIN, user_id, "", customer_id=customer_id)])
    others = {name: replica.clicked(name) for name in map(customer_history_id, (BOB, "cat", "dan"))}
    assert list(map(bool, others.values())) == [True, False, True]

    clicks = events[(user == "u6") & (events["event"] == "click") & (when <= 0.4)]
    devices = {"u6": sorted(clicks["item_id"]), "u4": sorted(replica.clicked("u4")), "u3": [], "u9": []}
    assert devices["u6"] and len(replica.clicked("u6")) > len(devices["u6"]) and replica.clicked("u3")

    result = CliRunner().invoke(app, ["forget", ANN, "--home", local_settings.home], catch_exceptions=False)
    assert "Visitors as whom they had logged in: 4." in result.stdout
    for dataset in (None, before, build(config, tmp_path / "after", server=replica)):
        if dataset:
            materialize(dataset, local_settings)
        assert {name: replica.clicked(name) for name in others} == others
        assert {name: sorted(replica.clicked(name)) for name in devices} == devices
        assert not any(replica.history(name).item_ids for name in (customer_history_id(ANN), "u9", "u3"))


def test_an_id_that_is_a_customer_and_another_visitor_needs_saying_which(local_replica):
    buy(local_replica, "phone", "i1", "u1")
    with pytest.raises(InputError, match="--customer or --visitor"):
        forget(local_replica.settings, "u1")
    CliRunner().invoke(app, ["forget", "--customer", "u1", "--home", local_replica.settings.home])
    assert not bought(local_replica, "u1") and local_replica.clicked("u1")

import json
import shutil

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from afterclick.cli.online import app
from afterclick.clock import DAY
from afterclick.errors import InputError
from afterclick.eventlog.archive import read_events
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.tables import events, orders, requests, user_days
from afterclick.features.history.row import History
from afterclick.features.keys import key_of
from afterclick.online.forget import forget
from afterclick.online.materialize import materialize
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.online.recovery import base_snapshots_location, read_base_snapshot
from tests.support.online import build, latest_totals


def visit(replica, *user_ids):
    recorder = RequestRecorder(replica.engine)
    for user_id in user_ids:
        request = replica.rank(user_id)
        recorder.add(request, replica.served(user_id), ["i1"])
        replica.ingest.add(
            [Incoming(kind, user_id, "i1", request_id=request) for kind in ("click", "purchase")]
        )
    recorder.flush()


def test_a_user_leaves_every_store_and_old_files_do_not_bring_them_back(replica, online_dataset):
    visit(replica, "u1", "u2")
    replica.now += 100 * DAY
    assert replica.maintenance.retain(replica.now) == 4
    visit(replica, "u1", "u2")
    other = replica.clicked("u2")

    assert forget(replica.settings, "u1") == {"events": 4, "requests": 2, "histories": 1}
    for table in (events, requests, orders, user_days):
        assert {row.user_id for row in replica.rows(table)} == {"u2"}
    logged = read_events(replica.engine, replica.settings, 0, replica.now + 1)
    assert [user for chunk in logged for user in chunk["user_id"].to_pylist()] == ["u2"] * 4
    [bases] = base_snapshots_location(replica.settings).children()
    assert "u1" not in bases.read_parquet()["user_id"].to_pylist()

    materialize(online_dataset, replica.settings)
    assert (replica.history("u1"), replica.clicked("u2")) == (History(), other)
    visit(replica, "u1")
    materialize(online_dataset, replica.settings)
    assert replica.clicked("u1") == ["i1"]


@pytest.fixture(scope="module")
def counts_without_u1(online_config, tmp_path_factory):
    shop = shutil.copytree(online_config.parent, tmp_path_factory.mktemp("without") / "shop")
    logged = pq.read_table(shop / "events.parquet")
    pq.write_table(logged.filter(pc.field("user_id") != "u1"), shop / "events.parquet")
    return latest_totals(build(shop / online_config.name, shop / "run").aggregates())


def test_a_users_say_leaves_the_counts_at_once_and_stays_out(
    local_replica, online_dataset, online_config, counts_without_u1, tmp_path
):
    local_replica.ingest.add([Incoming("click", "u1", f"i{number}") for number in range(60)])
    local_replica.now += DAY
    assert latest_totals(local_replica.refreshed()) != counts_without_u1

    for _ in range(2):
        forget(local_replica.settings, "u1")
        assert latest_totals(local_replica.refreshed()) == counts_without_u1
    stored = (local_replica.settings.home / "storage" / "online").rglob("*.arrow")
    assert not any(key_of("u1").to_bytes(8, "little") in file.read_bytes() for file in stored)

    materialize(online_dataset, local_replica.settings)  # as a run that began earlier would
    assert latest_totals(local_replica.refreshed()) == counts_without_u1
    later = build(online_config, tmp_path, server=local_replica)
    assert latest_totals(later.aggregates()) == counts_without_u1
    assert not any("u1" in shard.ids()["user_id"].to_pylist() for shard in later.all_shards)


def test_a_user_who_returns_keeps_their_new_history_through_a_run(local_replica, online_config, tmp_path):
    forget(local_replica.settings, "u1")
    visit(local_replica, "u1")
    materialize(build(online_config, tmp_path, server=local_replica), local_replica.settings)
    rows = {
        u: row
        for _, batch in read_base_snapshot(local_replica.engine, local_replica.settings)
        for u, row in batch.items()
    }
    assert rows["u1"].totals == [0, 1, 0, 1]


def test_a_say_in_counts_that_have_no_ledger_is_taken_out_too(local_replica):
    def click_totals():
        return [(row[0], row[3]) for row in latest_totals(local_replica.refreshed())["item_stats"]]

    before = click_totals()
    local_replica.ingest.add([Incoming("click", "bot", "i1")])
    local_replica.now += DAY
    assert click_totals() != before
    with publishing(local_replica.engine, SnapshotFiles(local_replica.settings)) as published:
        for versions in published["crowds"].values():
            del versions["base"]["ledger"], versions["latest"]["ledger"]

    local_replica.ingest.add([Incoming("click", "bot", "i2")])
    local_replica.now += DAY
    local_replica.refreshed()
    forget(local_replica.settings, "bot")
    assert click_totals() == before
    forget(local_replica.settings, "u1")  # who is only in the files
    assert sum(clicks for _, clicks in click_totals()) < sum(clicks for _, clicks in before)


def test_the_command_says_what_remains_and_no_file_holds_the_id(local_replica):
    user, home = "o'brien@example.com", local_replica.settings.home
    visit(local_replica, user, "u2")
    result = json.loads(CliRunner().invoke(app, ["forget", user, "--home", home, "--json"]).stdout)
    assert result["removed"] == {"events": 2, "requests": 1, "histories": 1}
    assert all(word in " ".join(result["remains"]) for word in ("bundles", "source files"))
    holders = [file.name for file in home.rglob("*") if file.is_file() and user.encode() in file.read_bytes()]
    assert holders == []


def test_a_wrong_home_is_not_taken_for_success(tmp_path):
    with pytest.raises(InputError, match="--home"):
        CliRunner().invoke(app, ["forget", "u1", "--home", tmp_path / "typo"], catch_exceptions=False)

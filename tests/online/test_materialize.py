import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from afterclick.clock import HOUR
from afterclick.config.attribution import AttributionConfig
from afterclick.eventlog.events import Incoming
from afterclick.feature_repo.store import PROJECT
from afterclick.feature_repo.views import USER_ROWS
from afterclick.online import histories
from afterclick.online.catalogue import update_catalogue
from afterclick.online.materialize import materialize
from afterclick.online.publishing import SnapshotFiles
from afterclick.online.store import OnlineHistories
from tests.support.online import Replica, build, latest_totals


def test_the_data_set_goes_online(replica, online_dataset):
    for rows in online_dataset.histories():
        assert replica.store.read(list(rows)) == list(rows.values())
    assert latest_totals(replica.snapshots.aggregates(replica.spec)) == latest_totals(
        online_dataset.aggregates()
    )
    assert replica.snapshots.catalogue.table == online_dataset.catalogue().table


def test_the_same_data_again_writes_no_row_and_reloads_no_catalogue(local_replica, online_dataset):
    local_replica.ingest.add([Incoming("click", "u1", "i1")])
    catalogue = local_replica.snapshots.catalogue
    assert materialize(online_dataset, local_replica.settings)["histories_written"] == 0
    local_replica.refreshed()
    assert local_replica.snapshots.catalogue is catalogue


def test_events_before_and_during_a_retrain_count_once(replica, online_config, tmp_path):
    replica.ingest.add([Incoming("click", user, "i1") for user in ("u1", "new")])
    retrained = build(online_config, tmp_path / "retrain", server=replica)
    replica.now += HOUR
    replica.ingest.add([Incoming("click", user, "i2") for user in ("u1", "new", "newest")])
    replica.now += HOUR
    aggregates, rows = replica.refreshed(), replica.store.read(["u1", "new", "newest"])

    materialize(retrained, replica.settings)
    replica.snapshots.poll([replica.spec])
    after = replica.snapshots.aggregates(replica.spec)
    assert (after.until, latest_totals(after)) == (aggregates.until, latest_totals(aggregates))
    assert replica.store.read(["u1", "new", "newest"]) == rows


def test_a_user_whom_the_next_data_set_lacks_keeps_a_row_that_can_be_rebuilt(
    local_replica, online_config, tmp_path
):
    row = local_replica.history("u1")
    shop = shutil.copytree(online_config.parent, tmp_path / "shop")
    logged = pq.read_table(shop / "events.parquet")
    pq.write_table(logged.filter(pc.field("user_id") != "u1"), shop / "events.parquet")
    materialize(build(shop / online_config.name, tmp_path / "run"), local_replica.settings)
    assert any(row.totals) and local_replica.history("u1") == row

    with closing(sqlite3.connect(local_replica.settings.home / "online.db")) as store, store:
        store.execute(f"DELETE FROM {PROJECT}_{USER_ROWS}")
    local_replica.maintenance.catch_up()
    assert local_replica.history("u1") == row


def test_an_item_that_leaves_the_items_file_is_no_longer_retrieved(local_replica, online_config, tmp_path):
    shop = shutil.copytree(online_config.parent, tmp_path / "shop")
    pq.write_table(
        pq.read_table(shop / "items.parquet").filter(pc.field("item_id") != "i1"), shop / "items.parquet"
    )
    materialize(build(shop / online_config.name, tmp_path / "run"), local_replica.settings)
    local_replica.refreshed()
    catalogue = local_replica.snapshots.catalogue
    assert catalogue.retrievable[catalogue.rows(["i1", "i2"])].tolist() == [False, True]


def test_without_an_items_file_any_item_is_retrieved(local_settings, online_config, tmp_path):
    dataset = build(online_config, tmp_path / "run", "data.items=null")
    materialize(dataset, local_settings)
    (tmp_path / "changes.csv").write_text("item_id,available\ni1,true\n")
    update_catalogue(local_settings, tmp_path / "changes.csv")
    assert Replica(local_settings, dataset).snapshots.catalogue.retrievable[2:].all()


def test_counts_of_other_definitions_stay_refreshed(local_replica, online_config, tmp_path):
    by_brand = build(online_config, tmp_path / "brand", "features.attribute=brand")
    materialize(by_brand, local_replica.settings)
    before = latest_totals(local_replica.refreshed())
    local_replica.ingest.add([Incoming("click", "u1", "i1")])
    local_replica.now += HOUR
    assert latest_totals(local_replica.refreshed()) != before
    local_replica.snapshots.poll([by_brand.spec])
    assert latest_totals(local_replica.snapshots.aggregates(by_brand.spec)) == latest_totals(
        by_brand.aggregates()
    )


@pytest.mark.parametrize(("owner", "step"), [(OnlineHistories, "read"), (SnapshotFiles, "save_items")])
def test_a_failure_halfway_leaves_what_is_live(local_replica, online_dataset, monkeypatch, owner, step):
    local_replica.ingest.add([Incoming("click", "u1", "i1")])
    row, counts = local_replica.history("u1"), latest_totals(local_replica.refreshed())

    def fail(*_):
        raise OSError("no space left")

    with monkeypatch.context() as broken, pytest.raises(OSError):
        broken.setattr(owner, step, fail)
        materialize(online_dataset, local_replica.settings)
    for _ in range(2):
        local_replica.maintenance.catch_up()
        assert (local_replica.history("u1"), latest_totals(local_replica.refreshed())) == (row, counts)
        materialize(online_dataset, local_replica.settings)


def test_two_runs_and_live_events_at_once(replica, online_dataset, monkeypatch):
    monkeypatch.setattr(histories, "USERS_PER_BATCH", 3)
    before = replica.clicked("u1")
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(materialize, online_dataset, replica.settings) for _ in range(2)]
        for number in range(30):
            replica.now += 1
            replica.ingest.add([Incoming("click", "u1", f"i{number}")])
    assert [run.result()["users"] for run in runs] == [online_dataset.summary.users] * 2
    assert replica.clicked("u1") == before + [f"i{number}" for number in range(30)]


def test_the_run_sets_the_attribution_window(local_replica, online_dataset):
    attribution = AttributionConfig(window=timedelta(hours=1), retention=timedelta(hours=1))
    materialize(online_dataset, local_replica.settings, attribution=attribution)
    local_replica.ingest.add([Incoming("click", "u", "i1", request_id=local_replica.rank())])
    local_replica.now += 2 * HOUR
    local_replica.ingest.add([Incoming("purchase", "u", "i1")])
    assert local_replica.by_arm("purchases") == {}
    assert local_replica.maintenance.retain(local_replica.now) == 1

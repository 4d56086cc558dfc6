from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from afterclick.clock import HOUR
from afterclick.config.attribution import AttributionConfig
from afterclick.features.online import OnlineHistories
from afterclick.online import histories
from afterclick.online.materialize import materialize
from afterclick.online.publishing import SnapshotFiles
from afterclick.store.events import Incoming
from tests.support.online import build, latest_totals


def test_the_data_set_goes_online(replica, online_dataset):
    for rows in online_dataset.histories():
        assert replica.store.read(list(rows)) == list(rows.values())
    assert latest_totals(replica.snapshots.crowd(replica.spec)) == latest_totals(online_dataset.crowd())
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
    crowd, rows = replica.refreshed(), replica.store.read(["u1", "new", "newest"])

    materialize(retrained, replica.settings)
    replica.snapshots.poll([replica.spec])
    after = replica.snapshots.crowd(replica.spec)
    assert (after.until, latest_totals(after)) == (crowd.until, latest_totals(crowd))
    assert replica.store.read(["u1", "new", "newest"]) == rows


def test_counts_of_other_definitions_stay_refreshed(local_replica, online_config, tmp_path):
    by_brand = build(online_config, tmp_path / "brand", "features.attribute=brand")
    materialize(by_brand, local_replica.settings)
    before = latest_totals(local_replica.refreshed())
    local_replica.ingest.add([Incoming("click", "u1", "i1")])
    local_replica.now += HOUR
    assert latest_totals(local_replica.refreshed()) != before
    local_replica.snapshots.poll([by_brand.spec])
    assert latest_totals(local_replica.snapshots.crowd(by_brand.spec)) == latest_totals(by_brand.crowd())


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
        local_replica.upkeep.catch_up()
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
    assert local_replica.upkeep.retain(local_replica.now) == 1

import pytest

from afterclick.clock import HOUR
from afterclick.eventlog.events import Incoming
from afterclick.feature_repo.store import OnlineView
from afterclick.feature_repo.views import ITEM_STATS, aggregate_view
from afterclick.online import item_stats
from afterclick.online.forget import forget
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.materialize import materialize


@pytest.fixture
def written(monkeypatch):
    """The ids of the items whose rows are written."""
    ids, write = [], OnlineView.write

    def noting(view, rows):
        rows = list(rows)
        ids.extend(item_id for item_id, values in rows if "clicks" in values)
        write(view, rows)

    monkeypatch.setattr(OnlineView, "write", noting)
    return ids


def clicks(replica, item_id):
    (row,) = OnlineView(replica.settings, aggregate_view(ITEM_STATS)).read([item_id])
    return row and row["clicks"].int64_val


def click_and_refresh(replica, *item_ids):
    replica.ingest.add([Incoming("click", "new", item_id) for item_id in item_ids])
    replica.now += HOUR
    replica.refreshed()


def test_only_what_changed_is_written(local_replica, online_dataset, written):
    stats, before = OnlineItemStats(local_replica.engine, local_replica.settings), clicks(local_replica, "i1")
    materialize(online_dataset, local_replica.settings)
    assert written == []
    click_and_refresh(local_replica, "i1", "unlisted")
    for _ in range(2):
        stats.follow(local_replica.snapshots)
    assert sorted(written) == ["i1", "unlisted"]
    assert (clicks(local_replica, "i1"), clicks(local_replica, "unlisted")) == (before + 1, 1)

    forget(local_replica.settings, "new")
    stats.follow(local_replica.snapshots)  # which still hold the user's clicks
    assert (clicks(local_replica, "i1"), clicks(local_replica, "unlisted")) == (before, 0)


def test_a_store_that_lost_its_rows_gets_them_all_again(local_replica):
    rows, before = OnlineView(local_replica.settings, aggregate_view(ITEM_STATS)), clicks(local_replica, "i1")
    for key in ("i1", item_stats._MARKER):
        rows.delete(key)
    OnlineItemStats(local_replica.engine, local_replica.settings).follow(local_replica.snapshots)
    assert clicks(local_replica, "i1") == before > 0


def test_a_write_that_was_cut_off_is_finished(local_replica, monkeypatch):
    stats, before = OnlineItemStats(local_replica.engine, local_replica.settings), clicks(local_replica, "i1")
    click_and_refresh(local_replica, "i1")
    with monkeypatch.context() as broken, pytest.raises(TypeError):
        broken.setattr(item_stats, "ITEMS_PER_WRITE", "fails once the marker is set")
        stats.update()
    stats.update()
    assert clicks(local_replica, "i1") == before + 1

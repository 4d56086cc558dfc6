import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import redis

from afterclick.clock import DAY
from afterclick.errors import AfterclickError
from afterclick.eventlog.events import Incoming
from afterclick.online.histories import HistoryWriter
from afterclick.online.materialize import materialize
from afterclick.online.recovery import read_if_whole
from tests.support.online import Replica

USERS = ["u1", "u2", "new"]


@pytest.fixture
def replica(online_settings, online_dataset):
    materialize(online_dataset, online_settings)
    return Replica(online_settings, online_dataset)


def back_up(settings):
    """Returns a function that puts the online store back as it is now."""
    if not settings.redis_url:
        copy = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(settings.home / "online.db")) as store:
            store.backup(copy)
        return lambda: copy.backup(sqlite3.connect(settings.home / "online.db"))
    client = redis.Redis.from_url(settings.redis_url)
    dumps = {key: client.dump(key) for key in client.scan_iter()}
    return lambda: [client.flushdb(), *(client.restore(key, 0, dump) for key, dump in dumps.items())]


def click(replica, item_id):
    replica.now += DAY
    replica.ingest.add([Incoming("click", user_id, item_id) for user_id in ("u1", "new")])
    replica.maintenance.catch_up()


def contents(replica):
    return [replace(row, through=0) for row in replica.store.read(USERS)]


@pytest.mark.parametrize("archived", [0, 2])
def test_an_emptied_store_is_rebuilt_even_if_events_reach_it_first(online_settings, online_dataset, archived):
    replica = Replica(online_settings, online_dataset)
    empty_the_store = back_up(online_settings)
    materialize(online_dataset, online_settings)
    click(replica, "i1")
    replica.now += 50 * archived * DAY
    assert replica.maintenance.retain(replica.now) == archived
    click(replica, "i2")
    expected = contents(replica)

    empty_the_store()
    replica.ingest.add([Incoming("click", "u1", "i2", event_id="late")])
    assert replica.clicked("u2") == []
    replica.maintenance.catch_up()
    assert contents(replica)[1:] == expected[1:]
    assert replica.clicked("u1") == [event.item_id for event in expected[0].events("click")] + ["i2"]


def test_no_row_of_an_emptied_store_passes_for_whole_until_all_are_back(
    online_settings, online_dataset, monkeypatch
):
    replica = Replica(online_settings, online_dataset)
    empty_the_store = back_up(online_settings)
    materialize(online_dataset, online_settings)
    click(replica, "i1")
    expected = read_if_whole(replica.store, "new")
    empty_the_store()

    with monkeypatch.context() as crash, pytest.raises(TypeError):
        crash.setattr(HistoryWriter, "update", None)  # the bases are back, but not the events since
        replica.maintenance.catch_up()
    with pytest.raises(AfterclickError, match="being rebuilt"):
        read_if_whole(replica.store, "new")

    replica.maintenance.catch_up()
    assert read_if_whole(replica.store, "new") == expected


def test_histories_stored_in_another_format_are_refused(local_settings, online_dataset, monkeypatch):
    replica = Replica(local_settings, online_dataset)
    empty_the_store = back_up(local_settings)
    materialize(online_dataset, local_settings)
    empty_the_store()
    monkeypatch.setattr("afterclick.online.recovery.USER_ROWS", "user_history_v99")

    with pytest.raises(AfterclickError, match="not in the format user_history_v99"):
        replica.maintenance.catch_up()


def test_a_store_restored_from_a_backup_gets_what_it_lacks(replica):
    click(replica, "i1")
    restore = back_up(replica.settings)
    click(replica, "i2")
    expected = contents(replica)
    restore()
    assert replica.clicked("new") == ["i1"]
    replica.maintenance.catch_up()
    assert contents(replica) == expected

import asyncio
import threading

import pytest

from afterclick.db.database import open_database
from afterclick.features.history.row import History, HistoryEvent
from afterclick.online.maintenance import Maintenance
from afterclick.online.store import OnlineHistories
from afterclick.serving import deadline, histories
from afterclick.serving.histories import Histories
from tests.support.server import eventually

ROW = History().adding([HistoryEvent("click", "i1", 5, 5)], through=1)


class UnreliableStore(OnlineHistories):
    def __init__(self, settings):
        super().__init__(settings)
        self.answering, self.down, self.reads = threading.Event(), False, 0
        self.answering.set()
        self.remote = True

    def read(self, user_ids):
        self.reads += 1
        self.answering.wait(30)
        if self.down:
            raise ConnectionError
        return super().read(user_ids)


@pytest.fixture
def store(local_settings):
    store = UnreliableStore(local_settings)
    store.write({"a": ROW, "b": ROW})
    Maintenance(open_database(local_settings), local_settings).catch_up()
    return store


def read(reader, user_id):
    return asyncio.run(reader.read(user_id))


@pytest.mark.parametrize("fault", ["down", "slow"])
def test_a_failing_store_is_left_alone_until_it_recovers(store, fault):
    reader = Histories(store)
    eventually(lambda: reader.probe() or read(reader, "a") == (ROW, True))

    if fault == "down":
        store.down = True
    else:
        store.answering.clear()
    assert read(reader, "a") == (ROW, False)
    reads = store.reads
    assert read(reader, "b") == (History(), False)
    assert store.reads == reads

    store.down = False
    store.answering.set()
    eventually(lambda: reader.probe() or read(reader, "b") == (ROW, True))


def test_only_the_latest_users_are_remembered(store, monkeypatch):
    monkeypatch.setattr(histories, "REMEMBERED_USERS", 1)
    monkeypatch.setattr(deadline, "DEADLINE_SECONDS", 30)
    reader = Histories(store)
    read(reader, "a"), read(reader, "b")

    store.down = True

    assert [read(reader, user_id)[0] for user_id in "ab"] == [History(), ROW]

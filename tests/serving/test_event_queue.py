import threading

import pytest
from sqlalchemy.exc import OperationalError

from afterclick.serving import event_queue
from afterclick.serving.event_queue import EventQueue


class HeldStore:
    """Its receipt for a batch is the batch."""

    def __init__(self):
        self.busy, self.release, self.commits = threading.Event(), threading.Event(), []

    def __call__(self, *batches):
        self.busy.set()
        self.release.wait(30)
        if "outage" in batches:
            raise OperationalError("COMMIT", None, ConnectionError())
        if "bad" in batches:
            raise ValueError
        self.commits.append(list(batches))
        return batches


@pytest.fixture
def store():
    return HeldStore()


@pytest.fixture
def busy_queue(store):
    queue = EventQueue(store)
    queue.submit("first")
    store.busy.wait(30)
    return queue


def test_waiting_batches_share_commits_of_limited_size(busy_queue, store, monkeypatch):
    monkeypatch.setattr(event_queue, "EVENTS_PER_COMMIT", 4)
    receipts = {batch: busy_queue.submit(batch) for batch in ("a", "gone", "bcd", "e", "too large", "f")}
    receipts.pop("gone").cancel()
    store.release.set()
    busy_queue.close()

    assert store.commits == [["first"], ["a"], ["bcd", "e"], ["too large"], ["f"]]
    assert [receipt.result(0) for receipt in receipts.values()] == list(receipts)


def test_an_outage_fails_each_batch_of_its_commit_and_no_later_one(busy_queue, store):
    receipts = [busy_queue.submit(batch) for batch in ("a", "outage")]
    store.release.set()

    assert [type(receipt.exception(30)) for receipt in receipts] == [OperationalError] * 2
    assert busy_queue.submit("b").result(30) == "b"


def test_a_batch_that_cannot_be_stored_fails_alone(busy_queue, store):
    before, bad, after = (busy_queue.submit(batch) for batch in ("a", "bad", "b"))
    store.release.set()

    assert (before.result(30), type(bad.exception(30)), after.result(30)) == ("a", ValueError, "b")
    assert store.commits == [["first"], ["a"], ["b"]]

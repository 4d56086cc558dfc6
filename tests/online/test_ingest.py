import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from afterclick.eventlog.events import Incoming
from afterclick.eventlog.tables import events, totals
from afterclick.online.store import OnlineHistories
from tests.support.online import Replica


def test_a_click_is_in_the_row_when_it_is_acknowledged(replica):
    before = replica.clicked("u1")
    replica.ingest.add([Incoming("click", "u1", "i7", request_id=replica.rank("u1", trigger_id="i3"))])
    assert replica.clicked("u1") == [*before, "i7"]
    assert list(replica.history("u1").events("click"))[-1].trigger_id == "i3"
    assert replica.history("u1").trigger_at(replica.now + 1, replica.spec) == "i7"


def test_concurrent_clicks_on_several_replicas_all_survive(replica, online_dataset):
    replicas = [replica, Replica(replica.settings, online_dataset)]

    def click(number):
        replicas[number % 2].ingest.add([Incoming("click", user, f"i{number}") for user in ("new", "newer")])
        replicas[number % 2].maintenance.catch_up()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(click, range(40)))
    assert (
        sorted(replica.clicked("new"))
        == sorted(replica.clicked("newer"))
        == sorted(f"i{n}" for n in range(40))
    )


def test_the_live_catalogue_decides_what_is_cross_category(local_replica, online_dataset):
    items = online_dataset.catalogue().table.to_pylist()
    request = local_replica.rank(trigger_id=items[0]["item_id"])
    shown = [item["item_id"] for item in items] + ["unknown"]
    local_replica.ingest.add([Incoming("impression", "u", item, request_id=request) for item in shown])
    similar = sum(item["category"] == items[0]["category"] for item in items)
    [total] = local_replica.rows(totals)
    assert (total.similar_impressions, total.cross_impressions) == (similar, len(items) - similar)


def test_events_are_accepted_while_the_online_store_is_down_and_caught_up_later(replica, monkeypatch):
    def fail(*_):
        raise ConnectionError

    with monkeypatch.context() as outage:
        outage.setattr(OnlineHistories, "write", fail)
        assert replica.ingest.add([Incoming("click", "new", "i1")])[0].accepted == 1
    assert replica.clicked("new") == []
    replica.maintenance.catch_up()
    assert replica.clicked("new") == ["i1"]


def test_a_retry_finishes_what_a_dead_replica_began(local_replica):
    batch = [Incoming("click", "new", "i1", event_id="1")]
    local_replica.log.append(batch)
    assert local_replica.ingest.add(batch)[0].duplicates == 1
    assert local_replica.clicked("new") == ["i1"]


WRITER = """
import itertools, sys
from afterclick.settings import Settings
from afterclick.eventlog.events import Incoming
from tests.support.events import LogBench

bench = LogBench(Settings.from_environment(sys.argv[1]))
for number in itertools.count():
    request = bench.rank("new")
    bench.log.append([Incoming("impression", "new", f"i{n}", None, request) for n in range(5)])
    print(number, flush=True)
"""


def test_kill_9_loses_nothing_acknowledged_and_leaves_no_half_batch(replica):
    settings = replica.settings
    environment = os.environ | {"AFTERCLICK_DATABASE_URL": settings.database_url}
    command = [sys.executable, "-c", WRITER, str(settings.home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(30)]
        writer.send_signal(signal.SIGKILL)
        acknowledged += writer.stdout.readlines()
    replica.maintenance.catch_up()
    stored = len(replica.rows(events))
    assert stored in (5 * len(acknowledged), 5 * len(acknowledged) + 5)
    assert replica.by_arm("impressions") == {"champion": stored}
    assert sum(replica.history("new").totals) == stored

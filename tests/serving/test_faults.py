"""Real processes are killed and stopped while shoppers keep coming."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from sqlalchemy import select

from afterclick.db.database import open_database
from afterclick.eventlog import tables
from afterclick.online.store import OnlineHistories
from afterclick.serving.launch import free_port
from tests.support.server import Traffic, click, eventually, rank, send, serving, survivors
from tests.support.trained import run_steps

pytestmark = [pytest.mark.ray, pytest.mark.system]

SERVICES = Path(__file__).parents[2] / ".ci" / "services"


class Stores:
    """A PostgreSQL and a Redis that no other test uses. Redis keeps nothing across a restart."""

    def __init__(self, folder: Path) -> None:
        self._pid_files = {"postgres": folder / "postgres" / "postmaster.pid", "redis": folder / "redis.pid"}
        self.port = free_port("127.0.0.1")
        self._environment = os.environ | {
            "AFTERCLICK_TEST_SERVICES": str(folder),
            "AFTERCLICK_TEST_PORT": str(self.port),
        }

    def run(self, *command: str) -> None:
        subprocess.run([SERVICES, *command], env=self._environment, check=True, stdout=subprocess.DEVNULL)

    def process(self, name: str) -> psutil.Process:
        return psutil.Process(int(self._pid_files[name].read_text().split()[0]))

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        server = self.process(name)
        server.suspend()
        processes = [server, *server.children()]
        try:
            for process in survivors(processes):
                process.suspend()
            yield
        finally:
            for process in survivors(processes):
                process.resume()

    def stop(self, name: str) -> None:
        process = self.process(name)
        process.send_signal(signal.SIGINT)  # for PostgreSQL, the shutdown that does not wait for clients
        eventually(lambda: not survivors([process]))


@pytest.fixture
def stores():
    if not {"AFTERCLICK_TEST_DATABASE_URL", "AFTERCLICK_TEST_REDIS_URL"} <= set(os.environ):
        pytest.skip("needs PostgreSQL and Redis: run .ci/services start")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)  # PostgreSQL runs as another user when we are root
        stores = Stores(Path(folder))
        try:
            stores.run("start", "postgres", "redis")
            yield stores
        finally:
            stores.run("stop")


def check_nothing_lost_or_doubled(traffic, client, settings):
    def stored() -> list[str]:
        with open_database(settings).connect() as connection:
            query = select(tables.events.c.event_id).where(tables.events.c.user_id.like("shopper%"))
            return sorted(connection.scalars(query))

    def clicks_in_histories() -> int:
        histories = OnlineHistories(settings).read(list({event["user_id"] for _, event in traffic.clicks}))
        return sum(history.totals[1] for history in histories)

    acknowledged = {event["event_id"] for status, event in traffic.clicks if status == 200}
    assert acknowledged and acknowledged <= set(stored())
    eventually(lambda: clicks_in_histories() == len(stored()))

    send(client, *(event for _, event in traffic.clicks))  # as a client that is unsure would
    assert stored() == sorted(event["event_id"] for _, event in traffic.clicks)
    eventually(lambda: clicks_in_histories() == len(traffic.clicks))


def test_killing_a_replica_or_the_server_loses_no_acknowledged_event(trained_home):
    with (
        serving(trained_home, replicas=2) as server,
        server.client() as client,
        Traffic(client).flowing() as traffic,
    ):
        traffic.wait_for_more()
        victim = server.replicas()[0]
        victim.kill()
        traffic.wait_for_more(50)
        assert {status for status, _ in traffic.clicks[-10:]} == {200}
        eventually(lambda: len(survivors(server.replicas())) == 2)

        processes = psutil.Process(server.process.pid).children(recursive=True)
        agents = [process for process in survivors(processes) if "Agent" in " ".join(process.cmdline())]
        server.process.kill()
        try:
            # Ray's two agents first spend a minute trying to report the death. They hold nothing of ours.
            eventually(lambda: set(survivors(processes)) <= set(agents))
        finally:
            for process in survivors(processes):
                process.kill()

    port = int(server.url.rpartition(":")[2])
    with serving(trained_home, port=port) as restarted, restarted.client() as client:
        check_nothing_lost_or_doubled(traffic, client, trained_home)

        processes = psutil.Process(restarted.process.pid).children(recursive=True)
        restarted.process.send_signal(signal.SIGINT)
        assert restarted.process.wait(30) == 0
        assert survivors(processes) == []


def test_ranking_outlives_redis_and_postgresql_and_all_recovers(stores, trained_shop, local_settings):
    settings = replace(
        local_settings,
        database_url=f"postgresql://afterclick@127.0.0.1:{stores.port}/postgres",
        redis_url=f"redis://127.0.0.1:{stores.port + 1}",
    )
    run_steps(trained_shop.config, settings)
    trained_history = OnlineHistories(settings).read(["u5"])

    def outage(begin, end, events_status):
        eventually(lambda: not rank(client)["degraded"])
        begin()
        try:
            eventually(lambda: rank(client)["degraded"])
            traffic.wait_for_more(10)
            assert (
                client.post("/v1/events", json={"events": [click("u9", "i1")]}).status_code == events_status
            )
            assert client.get("/readyz").status_code == 200
        finally:
            end()
        eventually(lambda: not rank(client)["degraded"])

    with serving(settings) as server, server.client() as client:
        with Traffic(client).flowing() as traffic:
            outage(stores.process("redis").suspend, stores.process("redis").resume, 200)
            outage(lambda: stores.stop("redis"), lambda: stores.run("start", "redis"), 200)
            outage(lambda: stores.stop("postgres"), lambda: stores.run("start", "postgres"), 503)
            with stores.frozen("postgres"):
                eventually(lambda: rank(client)["degraded"], 10)
            eventually(lambda: not rank(client)["degraded"])
            traffic.wait_for_more()

        assert {status for status, _ in traffic.ranks} == {200}
        assert {status for status, _ in traffic.clicks} == {200, 503}
        check_nothing_lost_or_doubled(traffic, client, settings)
        eventually(lambda: OnlineHistories(settings).read(["u5"])[0].item_ids == trained_history[0].item_ids)

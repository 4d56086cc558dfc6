"""The real server, with one replica, over loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import orjson

from afterclick.clock import iso
from afterclick.serving.launch import free_port
from afterclick.serving.process import Server, background_server
from afterclick.settings import Settings
from afterclick.store.bundle import bundle_location
from benchmarks.load import Load, send
from benchmarks.shops import Deployed
from benchmarks.timing import GIB, Row, median_milliseconds

_USERS, _SECONDS, _BATCH = 200, 5, 100


def against_peer(shop: Deployed) -> Iterator[Row]:
    visits = [vars(shop.visit(user, 500)) | {"k": 20} for user in range(_USERS)]
    bodies = cycle([orjson.dumps(visit) for visit in visits])
    with _peer_server(shop) as url:
        peer_alone, peer_busy = _alone_then_busy(url, bodies)

    with _copy_of_home(shop) as settings:
        started = time.perf_counter()
        with background_server(settings) as server:
            yield Row(f"Start `serve`, {shop.size} shop", "s", time.perf_counter() - started)
            _give_histories(shop, server)
            url = f"{server.url}/v1/rank"
            alone, busy = _alone_then_busy(url, bodies)
            yield Row("`/v1/rank`, 500 candidates: median", "ms", alone.median, peer_alone.median, "4×")
            yield Row("… throughput", "requests/s", busy.rate, peer_busy.rate, "5×")
            loaded = send(url, bodies, seconds=2 * _SECONDS, connections=32, rate=0.7 * busy.rate)
            yield Row("… median at 70% load", "ms", loaded.median)
            yield Row("… p99 at 70% load", "ms", loaded.p99, target="within 3× that median")
            recalled = cycle([orjson.dumps(visit | {"candidates": None}) for visit in visits])
            yield Row("`/v1/rank` with recall", "ms", send(url, recalled, seconds=2, connections=1).median)
            yield from _events(server, visits)
            with server.client() as client:
                for path in ("/metrics", "/"):
                    took = median_milliseconds(lambda _, p=path: client.get(p).raise_for_status(), 5)  # type: ignore[misc]
                    yield Row(f"`GET {path}`", "ms", took)
            yield Row("A replica's memory", "GiB", server.replicas()[0].memory_info().rss / GIB)
            yield Row("Refresh the crowd counts with those events", "s", _refresh_seconds(shop, server))


def _alone_then_busy(url: str, bodies: Iterator[bytes]) -> tuple[Load, Load]:
    send(url, bodies, seconds=1, connections=1)
    return send(url, bodies, seconds=_SECONDS, connections=1), send(
        url, bodies, seconds=_SECONDS, connections=8
    )


def _give_histories(shop: Deployed, server: Server) -> None:
    with server.client() as client:
        for user in range(_USERS):
            events = [
                {"event": e.kind, "user_id": f"u{user}", "item_id": e.item_id, "timestamp": iso(e.timestamp)}
                for e in shop.busy_past(shop.dataset.summary.last)
            ]
            client.post("/v1/events", json={"events": events}).raise_for_status()


def _events(server: Server, visits: list[dict[str, object]]) -> Iterator[Row]:
    """Impressions of lists that the server ranked, with a click in every ten, each with an id of its own."""
    with server.client() as client:
        replies = [(v["user_id"], client.post("/v1/rank", json=v).json()) for v in visits]

    def batches(users: int) -> Iterator[bytes]:
        lists = cycle(replies)
        for _ in range(600):
            events = [
                {"user_id": user, "request_id": reply["request_id"], "item_id": item["item_id"]}
                for user, reply in (next(lists) for _ in range(users))
                for item in reply["items"][: _BATCH // users]
            ]
            for number, event in enumerate(events):
                event |= {"event": "impression" if number % 10 else "click", "event_id": uuid.uuid4().hex}
            yield orjson.dumps({"events": events})

    for users in (10, 100):
        load = send(f"{server.url}/v1/events", iter(list(batches(users))), seconds=_SECONDS, connections=2)
        yield Row(
            f"`/v1/events`, batches of 100 from {users} users",
            "events/s",
            load.rate * _BATCH,
            target="10,000",
        )


def _refresh_seconds(shop: Deployed, server: Server) -> float:
    """On the replay clock, a request that jumps past a refresh waits for it."""
    later = shop.dataset.summary.last + 3 * shop.dataset.spec.refresh
    with server.client() as client:
        reply = client.post("/v1/rank", json={"user_id": "u0", "timestamp": iso(later)}, timeout=120)
    return reply.raise_for_status().elapsed.total_seconds()


@contextmanager
def _copy_of_home(shop: Deployed) -> Iterator[Settings]:
    with tempfile.TemporaryDirectory(dir=shop.folder) as folder:
        home = shutil.copytree(
            shop.settings.home, Path(folder, "home"), ignore=shutil.ignore_patterns("runs")
        )
        yield Settings.from_environment(home)


@contextmanager
def _peer_server(shop: Deployed) -> Iterator[str]:
    port, bundle = free_port("127.0.0.1"), bundle_location(shop.settings, shop.run["version"])
    command = [sys.executable, "-m", "benchmarks.peer_server", bundle.url, str(shop.shop.items), str(port)]
    environment = os.environ | shop.settings.environment()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        if not process.stdout.readline():
            raise RuntimeError("The peer's server did not start.")
        yield f"http://127.0.0.1:{port}/"

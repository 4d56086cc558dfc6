"""The real server, with one replica, over loopback."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, cycle, repeat
from pathlib import Path
from typing import Any

import orjson

from afterclick.clock import iso
from afterclick.db.database import open_database
from afterclick.deployment.store import open_deployments
from afterclick.eventlog.request_ids import RequestSigner, read_request_id
from afterclick.inference.bundle import bundle_location
from afterclick.serving.launch import free_port
from afterclick.serving.process import Server, background_server
from afterclick.settings import Settings
from benchmarks.load import Load, send
from benchmarks.shops import Deployed
from benchmarks.timing import GIB, Row, median_milliseconds
from tests.support.server import copy_version, wait_until_followed

_USERS, _SECONDS, _BATCH, _CONNECTIONS = 1000, 4, 100, 8
_PAGES = ("/healthz", "/readyz", "/metrics", "/", "/?user=u1", "/docs", "/openapi.json")


def against_peer(shop: Deployed) -> Iterator[Row]:
    # Drawing a list from the large shop is slow, so five users share one, and come far apart.
    lists = cycle([vars(shop.visit(0, 500)) for _ in range(_USERS // 5)])
    visits = [next(lists) | {"user_id": f"u{user}", "k": 20} for user in range(_USERS)]
    bodies = cycle([orjson.dumps(visit) for visit in visits])
    with _peer_server(shop) as url:
        peer_alone, peer_busy = _alone_then_busy(url, bodies)

    with copy_of_home(shop) as settings:
        started = time.perf_counter()
        with background_server(settings) as server:
            yield Row(f"Start `serve`, {shop.size} shop", "s", time.perf_counter() - started)
            _give_histories(shop, server)
            url = f"{server.url}/v1/rank"
            alone, busy = _alone_then_busy(url, bodies)
            yield Row("`/v1/rank`, 500 candidates: median", "ms", alone.median, peer_alone.median, "4×")
            yield Row("… throughput", "requests/s", busy.rate, peer_busy.rate, "5×")
            yield from _at_load(url, bodies, 0.7 * busy.rate)
            retrieved = cycle([orjson.dumps(visit | {"candidates": None}) for visit in visits])
            yield Row("`/v1/rank` with recall", "ms", send(url, retrieved, seconds=2, connections=1).median)
            yield from _events(server, visits)
            with server.client() as client:
                for path in _PAGES:
                    took = median_milliseconds(lambda _, p=path: client.get(p).raise_for_status(), 5)  # type: ignore[misc]
                    yield Row(f"`GET {path}`", "ms", took)
            yield Row("A replica's memory", "GiB", server.replicas()[0].memory_info().rss / GIB)
            yield Row("Refresh the aggregates with those events", "s", _refresh_seconds(shop, server))
            yield from _three_models(server, bodies)


def _alone_then_busy(url: str, bodies: Iterator[bytes]) -> tuple[Load, Load]:
    send(url, bodies, seconds=1, connections=1)
    alone, busy = (send(url, bodies, seconds=_SECONDS, connections=n) for n in (1, _CONNECTIONS))
    return alone, busy


def _at_load(url: str, bodies: Iterator[bytes], rate: float) -> Iterator[Row]:
    """At 70% load, Poisson arrivals give even a server with one fixed service time a p99 of 4.3 medians."""
    draws = random.Random(0)
    for arrivals, gaps in (
        ("even", repeat(1 / rate)),
        ("Poisson", (draws.expovariate(rate) for _ in count())),
    ):
        loaded = send(url, bodies, seconds=2 * _SECONDS, connections=32, gaps=gaps)
        yield Row(f"… median at 70% load, {arrivals} arrivals", "ms", loaded.median)
        yield Row(f"… p99 at 70% load, {arrivals} arrivals", "ms", loaded.p99, target="within 3× that median")


def _three_models(server: Server, bodies: Iterator[bytes]) -> Iterator[Row]:
    deployments = open_deployments(server.settings)
    treatments = [copy_version(server.settings, recipe) for recipe in ("second", "third")]
    started = time.perf_counter()
    deployments.start_experiment("three", treatments, 0.33)
    wait_until_followed(deployments)
    yield Row("Load two more models", "s", time.perf_counter() - started)
    alone, busy = _alone_then_busy(f"{server.url}/v1/rank", bodies)
    yield Row("`/v1/rank`, 500 candidates, three live models: median", "ms", alone.median)
    yield Row("… throughput", "requests/s", busy.rate)
    yield Row("… the replica's memory", "GiB", server.replicas()[0].memory_info().rss / GIB)


def _give_histories(shop: Deployed, server: Server) -> None:
    pasts = cycle([shop.busy_past(shop.dataset.summary.last) for _ in range(_USERS // 5)])
    with server.client() as client:
        for user in range(_USERS):
            events = [
                {"event": e.kind, "user_id": f"u{user}", "item_id": e.item_id, "timestamp": iso(e.timestamp)}
                for e in next(pasts)
            ]
            client.post("/v1/events", json={"events": events}).raise_for_status()


def _events(server: Server, visits: list[dict[str, object]]) -> Iterator[Row]:
    """Impressions of lists that the server ranked, with a click in every ten, each with an id of its own."""
    with server.client() as client:
        replies = [(v["user_id"], client.post("/v1/rank", json=v).json()) for v in visits]
    signer, ticks = RequestSigner(open_database(server.settings)), count()

    def shown(user: Any, reply: dict[str, Any], size: int) -> list[dict[str, Any]]:
        """Under a new request id each time, or the server would drop them as repeats."""
        served, item_ids = read_request_id(reply["request_id"], user), [i["item_id"] for i in reply["items"]]
        request_id = signer.sign(served._replace(requested_at=served.requested_at + next(ticks)), item_ids)
        return [{"user_id": user, "request_id": request_id, "item_id": item} for item in item_ids[:size]]

    def batches(users: int, size: int) -> Iterator[bytes]:
        lists, draws = cycle(replies), random.Random(0)
        for _ in range(50_000 // max(size, 10)):
            events = [event for _ in range(users) for event in shown(*next(lists), size // users)]
            for number, event in enumerate(events):
                is_click = draws.random() < 0.1
                event |= events[max(number - 1, 0)] if is_click else {}
                event |= {"event": "click" if is_click else "impression", "event_id": uuid.uuid4().hex}
            yield orjson.dumps({"events": events})

    for work, users, size, target in (
        ("batches of 100 from 10 users", 10, _BATCH, "10,000"),
        ("batches of 100 from 100 users", 100, _BATCH, "10,000"),
        ("one at a time", 1, 1, ""),
    ):
        bodies = iter(list(batches(users, size)))
        load = send(f"{server.url}/v1/events", bodies, seconds=_SECONDS, connections=_CONNECTIONS)
        yield Row(f"`/v1/events`, {work}", "events/s", load.rate * size, target=target)


def _refresh_seconds(shop: Deployed, server: Server) -> float:
    """On the replay clock, a request that jumps past a refresh waits for it."""
    later = shop.dataset.summary.last + 3 * shop.dataset.spec.refresh
    with server.client() as client:
        reply = client.post("/v1/rank", json={"user_id": "u0", "timestamp": iso(later)}, timeout=120)
    return reply.raise_for_status().elapsed.total_seconds()


@contextmanager
def copy_of_home(shop: Deployed) -> Iterator[Settings]:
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

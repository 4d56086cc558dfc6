"""Servers to test against. `serving` is a real `afterclick serve`; mark tests that use it `ray`."""

import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import httpx
import psutil
import pytest

from afterclick.db.database import open_database
from afterclick.deployment.store import Deployments, open_deployments
from afterclick.eventlog.clock import start_clock
from afterclick.inference.bundle import bundle_location
from afterclick.serving.process import Server
from afterclick.serving.process import background_server as serving
from afterclick.settings import Settings

__all__ = ["Server", "serving"]

ITEMS = [f"i{number}" for number in range(30)]


@contextmanager
def in_process(settings: Settings, clock: str = "replay") -> Iterator[httpx.Client]:
    """One replica without Ray, its background work included."""
    from starlette.testclient import TestClient

    from afterclick.serving.api import create_app
    from afterclick.serving.service import Service

    start_clock(open_database(settings), clock)
    with TestClient(create_app(Service(settings)), base_url="http://127.0.0.1") as client:
        yield client


def copy_version(settings: Settings, recipe: str | None = None) -> str:
    """Record the champion's model under a new name: as a retrain, or as another recipe."""
    deployments = open_deployments(settings)
    state, name = deployments.state(), deployments.reserve_version()
    champion = state.versions[state.champion]
    shutil.copytree(bundle_location(settings, champion.name).url, bundle_location(settings, name).url)
    changes = {"name": name, "recipe": recipe or champion.recipe, "compared_with": champion.name}
    changes |= {"run": None, "reached": None}
    deployments.record(champion.model_copy(update=changes))
    return name


def rank(client: httpx.Client, **fields: Any) -> dict[str, Any]:
    response = client.post("/v1/rank", json={"user_id": "u1", "candidates": ITEMS, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def send(client: httpx.Client, *events: dict[str, Any]) -> dict[str, Any]:
    response = client.post("/v1/events", json={"events": list(events)})
    assert response.status_code == 200, response.text
    return response.json()


def click(user_id: str, item_id: str, **fields: Any) -> dict[str, Any]:
    return {"event": "click", "user_id": user_id, "item_id": item_id, **fields}


def item_ids(reply: dict[str, Any]) -> list[str]:
    return [item["item_id"] for item in reply["items"]]


def eventually(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"Still false after {seconds} s.")
        time.sleep(0.05)


class Traffic:
    """Shoppers who rank and then click, and remember every answer. Status 0 is a broken connection."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self.ranks: list[tuple[int, dict[str, Any]]] = []
        self.clicks: list[tuple[int, dict[str, Any]]] = []

    @contextmanager
    def flowing(self, shoppers: int = 3) -> Iterator["Traffic"]:
        stop = threading.Event()
        with ThreadPoolExecutor(shoppers) as pool:
            running = [pool.submit(self._shop, f"shopper{number}", stop) for number in range(shoppers)]
            try:
                yield self
            finally:
                stop.set()
        for shopper in running:
            shopper.result()

    def wait_for_more(self, count: int = 20) -> None:
        """Until so many more clicks have been sent, whatever became of them."""
        target = len(self.clicks) + count
        eventually(lambda: len(self.clicks) >= target)

    def _shop(self, user_id: str, stop: threading.Event) -> None:
        while not stop.wait(0.01):
            status, reply = self._post("/v1/rank", {"user_id": user_id, "candidates": ITEMS})
            self.ranks.append((status, reply))
            event = click(user_id, "i3", event_id=uuid.uuid4().hex, request_id=reply.get("request_id"))
            self.clicks.append((self._post("/v1/events", {"events": [event]})[0], event))

    def _post(self, path: str, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        try:
            response = self._client.post(path, json=body)
        except httpx.TransportError:
            return 0, {}
        return response.status_code, response.json() if response.is_success else {}


def wait_until_followed(deployments: Deployments, replicas: int = 1) -> None:
    revisions = [deployments.revision()] * replicas
    eventually(lambda: [replica.revision for replica in deployments.replicas()] == revisions)


def survivors(processes: list[psutil.Process]) -> list[psutil.Process]:
    def runs(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, processes))

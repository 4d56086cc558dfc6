"""What one update costs in a catalogue of 850,000 items: `python -m benchmarks.catalogue_updates FOLDER`.

The catalogue and the model are those of `benchmarks.filters`. One replica and its client share a process.
"""

import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from starlette.testclient import TestClient

from afterclick.db.database import open_database
from afterclick.eventlog.clock import start_clock
from afterclick.inference.bundle import bundle_location, save_bundle
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.serving.api import create_app
from afterclick.serving.service import Service
from afterclick.settings import Settings
from benchmarks.filters import large_model
from benchmarks.shops import Deployed
from benchmarks.timing import Row, seconds

_TRIALS, _STREAM_SECONDS = 3, 8
_numbers = count()

# Some items to post, a rank request, and the item that its list then has.
_Update = tuple[list[dict[str, Any]], dict[str, Any], str]


def _price() -> _Update:
    price = 1000 + next(_numbers)
    return [{"item_id": "i1", "price": price}], {"filter": {"price": price}}, "i1"


def _new_items() -> _Update:
    name = f"new{next(_numbers)}"
    items = [{"item_id": f"{name}-{n}", "title": f"{name} water bottle", "price": 9} for n in range(2)]
    return items, {"trigger_id": f"{name}-0"}, f"{name}-1"


def large_home(shop: Deployed) -> Settings:
    folder = shop.folder / "large-home"
    shutil.rmtree(folder, ignore_errors=True)
    settings, model = (
        Settings.from_environment(shutil.copytree(shop.settings.home, folder)),
        large_model(shop),
    )
    assert model.scorer
    location = bundle_location(settings, shop.run["version"])
    location.delete()
    save_bundle(replace(shop.bundle, ranker=model.scorer.ranker, judged=None), location)
    files = SnapshotFiles(settings)
    with publishing(open_database(settings), files) as published:
        published["catalogue"] = files.save_items(model.catalogue.table)
    start_clock(open_database(settings), "replay")
    return settings


def timings(client: TestClient) -> Iterator[Row]:
    def post(items: list[dict[str, Any]]) -> None:
        client.post("/v1/items", json={"items": items}).raise_for_status()

    def listed(request: dict[str, Any]) -> list[str]:
        reply = client.post("/v1/rank", json={"user_id": "u1", **request}).raise_for_status().json()
        assert not reply["degraded"]
        return [item["item_id"] for item in reply["items"]]

    def until_served(update: Callable[[], _Update]) -> tuple[float, float]:
        items, request, wanted = update()
        started, answered = time.perf_counter(), seconds(lambda: post(items))
        while wanted not in listed(request):
            assert time.perf_counter() - started < 60
            time.sleep(0.1)
        served = time.perf_counter() - started
        time.sleep(2 * served)  # the replica's rest
        return answered, served

    def ranking(name: str, update: Callable[[], _Update] | None) -> Iterator[Row]:
        end, times = time.perf_counter() + _STREAM_SECONDS, []

        def stream() -> None:
            while update and time.perf_counter() < end:
                time.sleep(max(0, 1 - seconds(lambda: post(update()[0]))))

        (thread := threading.Thread(target=stream)).start()
        while time.perf_counter() < end:
            times.append(1000 * seconds(lambda: listed({"trigger_id": "i2"})))
            time.sleep(0.02)
        thread.join()
        for figure, percent in (("median", 50), ("p99", 99), ("longest", 100)):
            yield Row(f"A list {name}, {figure}", "ms", float(np.percentile(times, percent)))

    listed(_price()[1])  # which indexes the prices
    yield from ranking("without updates", None)
    for name, update in (("a new price", _price), ("two new items", _new_items)):
        answered, served = zip(*(until_served(update) for _ in range(_TRIALS)), strict=True)
        yield Row(f"POST /v1/items with {name}", "s", statistics.median(answered))
        yield Row("From that call to the first list that has it", "s", statistics.median(served))
        yield from ranking(f"with {name} each second", update)


def main(work: Path) -> None:
    torch.set_num_threads(1)
    sys.setswitchinterval(0.0002)  # as a replica does
    settings = large_home(Deployed("small", work))
    with TestClient(create_app(Service(settings)), base_url="http://127.0.0.1") as client:
        for row in timings(client):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

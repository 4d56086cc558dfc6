"""Commands and pages over a log of ten million events, whose daily sums are written directly."""

import asyncio
import subprocess
from collections.abc import Iterator
from functools import partial

import httpx
from fastapi import FastAPI

from afterclick.db.database import open_database, writing
from afterclick.deployment.store import open_deployments
from afterclick.experiments.recent import RecentReports
from afterclick.serving.console import console_router
from afterclick.serving.metrics_endpoint import metrics_router
from afterclick.settings import Settings
from benchmarks.experiments import LARGE, store_sums
from benchmarks.over_http import copy_of_home
from benchmarks.shops import Deployed
from benchmarks.studies import simulate
from benchmarks.timing import AFTERCLICK, Row, seconds

_EVENT_ROWS = 1_000_000  # only `forget` and `status` look at single events

_EVENTS = f"""
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {_EVENT_ROWS})
    INSERT INTO events (timestamp, received_at, event, user_id, item_id, trigger_given)
    SELECT n, n, 'impression', 'user-' || (n / 20), 'i' || (n % 1000), false FROM numbers"""


def commands_and_pages(shop: Deployed) -> Iterator[Row]:
    with copy_of_home(shop) as settings:
        store_sums(simulate(LARGE, seed=0), settings)
        with writing(open_database(settings)) as connection:
            connection.exec_driver_sql(_EVENTS)
        yield from _pages(settings)

        changes = settings.home / "changes.csv"
        changes.write_text("item_id,price\ni1,1.5\nnew,2\n")
        for command, *arguments in (
            ("status",),
            ("experiment report", "large"),
            ("experiment ramp", "large", "--share=0.4"),
            ("experiment stop", "large"),
            ("rollback",),
            ("holdout start", "kept"),
            ("experiment start", "next", "--treatment=passthrough"),
            ("holdout stop", "kept"),
            ("catalogue update", str(changes)),
            ("forget", "user-7"),
        ):
            line = [*AFTERCLICK, *command.split(), *arguments, f"--home={settings.home}"]
            took = seconds(partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL))
            yield Row(f"`afterclick {command}`, large log, {shop.size} shop", "s", took)


def _pages(settings: Settings) -> Iterator[Row]:
    deployments, app = open_deployments(settings), FastAPI()
    reports = RecentReports(deployments)
    app.include_router(metrics_router(deployments, reports, list))
    app.include_router(console_router(deployments, reports, lambda *_: {}))
    get = partial(_get, app)
    yield Row("`GET /metrics`, large log, making the report", "s", get("/metrics"))
    get("/")  # imports the charts
    for path in ("/metrics", "/", "/study?name=large"):
        yield Row(f"`GET {path}`, large log, reusing it", "ms", 1000 * get(path))


def _get(app: FastAPI, path: str) -> float:
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    return seconds(lambda: asyncio.run(client.get(path)).raise_for_status())

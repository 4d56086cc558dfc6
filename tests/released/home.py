"""Unpacking the home that release 0.1.0 made, and asking it questions. It imports nothing of afterclick's."""

import json
import sqlite3
import tarfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

FIXTURE = Path(__file__).parent / "0.1.0"
ROOT = "@ROOT@"  # stands in run records for the folder that holds `home` and `shop`
STUDIES = {"experiment": "v2-vs-v1", "holdout": "long-term"}

_HOUR = 3600 * 10**6
_REPORTED = (
    *("users", "requests", "impressions", "clicks", "purchases"),
    *("relevant_impressions", "diverse_impressions", "revenue", "gmv", "total_gmv"),
)
_LABELS = ("model", "experiment", "holdout", "arm", "scenario")


def unpack(folder: Path, fixture: Path = FIXTURE) -> None:
    """Write `home` and `shop` into this folder, as they were an hour after the server stopped."""
    with tarfile.open(fixture / "home.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for record in folder.glob("home/storage/runs/*/*.json"):
        record.write_text(record.read_text().replace(ROOT, str(folder)))

    # The replay clock is kept as an offset from wall time, so it would otherwise depend on today's date.
    with closing(sqlite3.connect(folder / "home" / "afterclick.db")) as database, database:
        (stored,) = database.execute("SELECT value FROM variables WHERE name = 'clock'").fetchone()
        epoch, replay, _, reached = json.loads(stored)
        clock = [epoch, replay, reached + _HOUR - time.time_ns() // 1000, reached]
        database.execute("UPDATE variables SET value = ? WHERE name = 'clock'", [json.dumps(clock)])


def post(client: httpx.Client, path: str, body: dict[str, Any]) -> dict[str, Any]:
    response = client.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def report_totals(report: dict[str, Any]) -> dict[str, float]:
    """A report's plain sums, by names such as `control clicks` and `control clicks in product`."""
    parts = {"": report} | {f" in {name}": scenario for name, scenario in report["scenarios"].items()}
    return {
        f"{arm} {name}{where}": figures[name]
        for where, part in parts.items()
        for arm, figures in part["arms"].items()
        for name in _REPORTED
        if not (where and name == "total_gmv")
    }


def prometheus_totals(client: httpx.Client) -> dict[str, float]:
    """The business counters, by name and labels."""
    totals = Counter()
    for family in text_string_to_metric_families(client.get("/metrics").text):
        for sample in family.samples:
            if family.type == "counter" and sample.labels.keys() >= set(_LABELS):
                totals[f"{sample.name} {'/'.join(sample.labels[name] for name in _LABELS)}"] += sample.value
    return dict(totals)

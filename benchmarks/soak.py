"""Steady traffic against a real server for half an hour, to show whether memory or latency creeps.

python -m benchmarks.soak --minutes 30 --rate 50
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import numpy as np
import psutil

from afterclick.serving.process import Server, background_server
from afterclick.settings import Settings
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Shop

USERS, ITEMS, CANDIDATES, SHOWN = 5000, 2000, 500, 10
WINDOWS = 10
_MIB = 2**20


def trained_home(folder: Path) -> Settings:
    """Counts refresh every 30 s, so that the soak swaps snapshots as often as five hours of serving would."""
    config = write_log(Shop(users=USERS, items=ITEMS), folder / "shop")
    settings = Settings.from_environment(folder / "home")
    overrides = [f"--set={key}" for key in ("features.refresh=30s", "train.epochs=1", "gate.enabled=false")]
    command = [sys.executable, "-m", "afterclick", "run", str(config), f"--home={settings.home}", *overrides]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return settings


def visit(client: httpx.Client, rng: random.Random) -> tuple[float, float, bool]:
    """One ranked list, its impressions and a click. Returns each call's seconds, and `degraded`."""
    user_id = f"u{rng.randrange(USERS)}"
    trigger_id, *candidates = (f"i{number}" for number in rng.sample(range(ITEMS), CANDIDATES + 1))
    request = {"user_id": user_id, "trigger_id": trigger_id, "candidates": candidates, "k": SHOWN}
    ranked = client.post("/v1/rank", json=request)
    reply = ranked.raise_for_status().json()

    shown = [item["item_id"] for item in reply["items"]]
    actions = [*(("impression", item_id) for item_id in shown), ("click", rng.choice(shown))]
    origin = {"user_id": user_id, "request_id": reply["request_id"]}
    events = [
        {"event": kind, "item_id": item_id, "event_id": uuid.uuid4().hex, **origin}
        for kind, item_id in actions
    ]
    stored = client.post("/v1/events", json={"events": events}).raise_for_status()
    return ranked.elapsed.total_seconds(), stored.elapsed.total_seconds(), reply["degraded"]


def soak(server: Server, minutes: float, rate: float) -> None:
    """Prints a Markdown table. Any answer but 200 ends the soak."""
    columns = ["Minute", "Visits", "Rank p50, ms", "Rank p99", "Events p50", "Events p99", "Degraded"]
    columns += ["Replica, MiB", "All processes, MiB"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    rng, started = random.Random(0), time.monotonic()
    with server.client() as client:
        for window in range(1, WINDOWS + 1):
            visits = []
            while (began := time.monotonic()) < started + 60 * minutes * window / WINDOWS:
                visits.append(visit(client, rng))
                time.sleep(max(0, began + 1 / rate - time.monotonic()))
            *seconds, degraded = zip(*visits, strict=True)
            latencies = 1000 * np.percentile(seconds, [50, 99], axis=1).T.ravel()
            everything = psutil.Process(server.process.pid).children(recursive=True)
            memory = [
                sum(p.memory_full_info().pss for p in group) // _MIB
                for group in (server.replicas(), everything)
            ]
            row = [
                f"{minutes * window / WINDOWS:g}",
                len(visits),
                *latencies.round(1),
                sum(degraded),
                *memory,
            ]
            print("|", " | ".join(map(str, row)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=50, help="visits a second, at most")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        background_server(trained_home(Path(folder)), clock="wall") as server,
    ):
        soak(server, options.minutes, options.rate)


if __name__ == "__main__":
    main()

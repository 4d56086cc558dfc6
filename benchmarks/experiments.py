"""How often experiment reports are wrong, and what a large one costs.

    python -m benchmarks.experiments errors --trials 1000
    python -m benchmarks.experiments cost

The studies are simulated, so the truth is known. They go through the code that reports use.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from afterclick.clock import DAY
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import writing
from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.eventlog.tables import AMOUNTS, COUNTS, user_days
from afterclick.experiments.activity import StudyActivity
from afterclick.settings import Settings
from benchmarks.studies import DAYS, Design, simulate
from benchmarks.study_errors import CASES, rates

LARGE = Design(users=500_000, visits_a_day=0.135)  # ten million events

app = typer.Typer(add_completion=False)


@app.command()
def errors(
    trials: int = 1_000,
    design: Annotated[list[str] | None, typer.Option(help=f"Default: all of {'; '.join(CASES)}.")] = None,
) -> None:
    """The share of simulated studies in which each thing happens at any look."""
    for name in design or CASES:
        print(json.dumps({"design": name, "trials": trials, **rates(CASES[name], trials)}), flush=True)


@app.command()
def cost() -> None:
    """Time and memory of `experiment report` on the daily sums of 10 million events."""
    activity = simulate(LARGE, seed=0)
    with tempfile.TemporaryDirectory() as home:
        store_sums(activity, Settings.from_environment(home))
        # A child's peak memory starts from its parent's, so a small parent stands between.
        command = [Path(sys.executable).with_name("afterclick"), "experiment", "report", "large", "--json"]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _PEAK_MEMORY, *command, "--home", home], capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
    arms = json.loads(done.stdout)["arms"].values()
    result = {
        "events": sum(arm[kind] for arm in arms for kind in ("impressions", "clicks", "purchases")),
        "users": sum(arm["users"] for arm in arms),
        "rows": len(activity.user),
        "seconds": round(seconds, 1),
        "GiB": round(int(done.stderr) / 2**20, 2),
    }
    print(json.dumps(result))


_PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""


def store_sums(activity: StudyActivity, settings: Settings) -> None:
    """Write the sums that the event log would have kept, with as much traffic again before the study."""
    deployments = open_deployments(settings)
    deployments.promote(PASSTHROUGH)
    deployments.start_experiment("large", [PASSTHROUGH], 0.5)
    first_day, during = deployments.clock() // DAY - DAYS, deployments.state().period
    users = [f"user-{user}" for user in activity.user]
    arms = [activity.arms[arm] for arm in activity.arm[activity.user]]
    scenarios = np.random.default_rng(0).choice(["product", "cart", "home"], len(users)).tolist()
    sums = np.column_stack([activity.sums.get(name, np.zeros(len(users))) for name in (*COUNTS, *AMOUNTS)])
    with writing(deployments.engine) as connection:
        for period, experiment, shift in ((during - 1, "", -DAYS), (during, "large", 0)):
            days = (activity.day + first_day + shift).tolist()
            rows = sorted(
                (
                    period,
                    day,
                    user,
                    experiment,
                    "",
                    arm if experiment else "champion",
                    scenario,
                    day * DAY,
                    day * DAY,
                    *row,
                )
                for day, user, arm, scenario, row in zip(
                    days, users, arms, scenarios, sums.tolist(), strict=True
                )
            )
            columns = ", ".join(user_days.c.keys())
            run_with_rows(connection, f"INSERT INTO user_days ({columns}) VALUES {{rows}}", rows)
            orders = [(row[2], row[1] * DAY, row[-1]) for row in rows if row[-1]]
            run_with_rows(connection, "INSERT INTO orders (user_id, timestamp, value) VALUES {rows}", orders)


if __name__ == "__main__":
    app()

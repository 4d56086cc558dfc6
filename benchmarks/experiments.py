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
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from afterclick.clock import DAY
from afterclick.experiments import analysis
from afterclick.experiments.activity import SUMS, Activity
from afterclick.experiments.metrics import GUARDRAILS
from afterclick.experiments.statistics import Column
from afterclick.experiments.verdict import judge_experiment
from afterclick.settings import Settings
from afterclick.store.bulk import run_with_rows
from afterclick.store.database import writing
from afterclick.store.deployment import open_deployments
from afterclick.store.deployment_state import PASSTHROUGH
from afterclick.store.tables import AMOUNTS, COUNTS

DAYS = 14

app = typer.Typer(add_completion=False)


@dataclass(frozen=True)
class Design:
    """Users differ widely in how often they come, how much they click and what they spend."""

    users: int = 4_000
    visits_a_day: float = 0.3
    lift: float = 0.0  # in the chance of a click, and so in orders, revenue and GMV too
    baseline_share: float = 0.5
    days: int = DAYS


LARGE = Design(users=500_000, visits_a_day=0.135)  # ten million events
DESIGNS = {
    "A/A": Design(),
    "A/A, three visits a day": Design(users=2_000, visits_a_day=3),
    "A/A, 5% holdout": Design(users=20_000, baseline_share=0.05),
    "+15% lift": Design(lift=0.15),
    "-15% lift": Design(lift=-0.15),
}


def simulate(design: Design, seed: int) -> Activity:
    """A study, and the two weeks before it."""
    random = np.random.default_rng(seed)
    arm = (random.random(design.users) >= design.baseline_share).astype(np.intp)
    visit_rate = design.visits_a_day * random.lognormal(-0.5, 1, design.users)
    click_rate = random.beta(2, 22, design.users)
    budget = random.lognormal(3, 0.7, design.users)

    def shop(days: int, click_rate: Column) -> tuple[np.ndarray, np.ndarray, dict[str, Column]]:
        visits = random.poisson(visit_rate, (days, design.users))
        day, user = np.nonzero(visits)
        requests = visits[day, user]
        similar, cross = 4 * requests, 6 * requests
        similar_clicks, cross_clicks = random.binomial([similar, cross], click_rate[user])
        clicks = similar_clicks + cross_clicks
        purchases = random.binomial(clicks, 0.08)
        gmv = purchases * budget[user] * random.lognormal(0, 0.7, len(user))
        sums = {
            "requests": requests,
            "impressions": similar + cross,
            "triggered_impressions": similar + cross,
            "similar_impressions": similar,
            "cross_impressions": cross,
            "clicks": clicks,
            "similar_clicks": similar_clicks,
            "cross_clicks": cross_clicks,
            "purchases": purchases,
            "revenue": random.gamma(2 * clicks, 0.15),
            "gmv": gmv,
            "total_gmv": gmv,
        }
        return day, user, {name: column.astype(np.float64) for name, column in sums.items()}

    _, earlier_user, earlier = shop(DAYS, click_rate)
    day, user, sums = shop(design.days, np.minimum(1, click_rate * (1 + design.lift * arm)))
    enrolled, first_row, user = np.unique(user, return_index=True, return_inverse=True)
    return Activity(
        arms=["control", "treatment"],
        scenarios=[""],
        days=design.days,
        arm=arm[enrolled],
        first_day=day[first_row],
        before={name: np.bincount(earlier_user, earlier[name], design.users)[enrolled] for name in SUMS},
        user=user,
        day=day,
        scenario=np.zeros_like(day),
        sums=sums,
    )


def watch_daily(design: Design, seed: int) -> dict[str, bool]:
    """What someone who reads the report every day would ever see."""
    activity = simulate(design, seed)
    decisions, harmful, missed = set(), False, set()
    for day in range(design.days):
        samples = activity.samples(analysis.sums_behind(GUARDRAILS), through_day=day)
        lifts = analysis.lifts(samples, GUARDRAILS)["treatment"]
        comparison = analysis.compare(lifts, "ctr")
        decisions.add(judge_experiment({"treatment": comparison}, "ctr", day + 1, True).decision)
        harmful |= comparison.clearly_harmful
        missed |= {name for name, lift in lifts.items() if lift and not lift.low <= design.lift <= lift.high}
    return {
        "ship": "ship" in decisions,
        "stop": "stop" in decisions,
        "automatic stop": harmful,
        "CTR always covered": "ctr" not in missed,
        "GMV always covered": "gmv" not in missed,
    }


def rates(design: Design, trials: int) -> dict[str, float]:
    seen: Counter[str] = Counter()
    for seed in range(trials):
        seen.update(watch_daily(design, seed))
    return {outcome: count / trials for outcome, count in seen.items()}


@app.command()
def errors(
    trials: int = 1_000, design: Annotated[list[str] | None, typer.Option(help="Default: all.")] = None
) -> None:
    """The share of simulated studies in which each thing happens, over 14 daily looks."""
    for name in design or DESIGNS:
        print(json.dumps({"design": name, "trials": trials, **rates(DESIGNS[name], trials)}), flush=True)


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


def store_sums(activity: Activity, settings: Settings) -> None:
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
            run_with_rows(connection, "INSERT INTO user_days VALUES {rows}", rows)
            orders = [(row[2], row[1] * DAY, row[-1]) for row in rows if row[-1]]
            run_with_rows(connection, "INSERT INTO orders (user_id, timestamp, value) VALUES {rows}", orders)


if __name__ == "__main__":
    app()

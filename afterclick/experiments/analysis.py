"""From a study's activity to its totals, lifts and timeline."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from afterclick.clock import DAY, to_datetime
from afterclick.experiments.activity import NO_SCENARIO, SUMS, Activity
from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.results import Comparison, Lift, Look, Scenario, Totals
from afterclick.experiments.statistics import ALPHA, Sample, estimate_lift
from afterclick.experiments.verdict import check_guardrails, clear_harm

MAX_DAILY_LOOKS = 30
MAX_SCENARIOS = 10  # clients name scenarios, so there can be any number

Samples = Mapping[str, Sample]


def totals(sample: Sample, users: int) -> Totals:
    sums = {name: float(column.sum()) for name, column in sample.during.items()}
    ratios = {
        name: sums[metric.numerator] / sums[metric.denominator] if sums[metric.denominator] else None
        for name, metric in METRICS.items()
        if metric.denominator
    }
    impressions = {
        name: sums[METRICS[name].numerator] for name in ("relevant_impressions", "diverse_impressions")
    }
    return Totals.model_validate({"users": users, **sums, **ratios, **impressions})


def lifts(samples: Samples, metrics: Collection[str]) -> dict[str, dict[str, Lift | None]]:
    """Every other arm against the first. Several treatments share the error rate between them."""
    (_, baseline), *others = samples.items()
    return {
        arm: {name: estimate_lift(METRICS[name], baseline, sample, ALPHA / len(others)) for name in metrics}
        for arm, sample in others
    }


def compare(by_metric: dict[str, Lift | None], metric: str) -> Comparison:
    return Comparison(
        lifts=by_metric,
        guardrails=check_guardrails(by_metric),
        clearly_harmful=clear_harm(by_metric, metric) is not None,
    )


def daily_looks(activity: Activity, metric: str) -> dict[str, list[Look]]:
    return _looks(activity, [metric], max(1, math.ceil(activity.days / MAX_DAILY_LOOKS)))


def weekly_looks(activity: Activity, metric: str) -> dict[str, list[Look]]:
    return _looks(activity, list(dict.fromkeys([metric, *GUARDRAILS])), 7)


def by_scenario(activity: Activity, metric: str) -> dict[str, Scenario]:
    """The scenarios with the most impressions. Requests that name none are under the empty string."""
    rows = activity.scenario != NO_SCENARIO
    impressions = np.bincount(activity.scenario[rows], activity.sums["impressions"][rows])
    metrics = [name for name in dict.fromkeys([metric, *GUARDRAILS]) if name != "total_gmv"]
    scenarios = {}
    for index in np.argsort(-impressions, kind="stable")[:MAX_SCENARIOS]:
        samples = activity.samples(SUMS, scenario=int(index))
        seen = np.flatnonzero(np.bincount(activity.user[activity.scenario == index]))
        users = np.bincount(activity.arm[seen], minlength=len(activity.arms))
        scenarios[activity.scenarios[index]] = Scenario(
            arms={arm: totals(samples[arm], int(count)) for arm, count in zip(samples, users, strict=True)},
            lifts=lifts(samples, metrics),
        )
    return scenarios


def sums_behind(metrics: Collection[str]) -> set[str]:
    return {name for key in metrics for name in (METRICS[key].numerator, METRICS[key].denominator) if name}


def _looks(activity: Activity, metrics: list[str], stride: int) -> dict[str, list[Look]]:
    looks: dict[str, list[Look]] = {arm: [] for arm in activity.arms[1:]}
    if not len(activity.day):
        return looks
    first, last = activity.request_days[[0, -1]].tolist()
    # Stretches without requests get no look. A switch from the replay clock can leave years of them.
    ends = first + (np.unique((activity.request_days - first) // stride) + 1) * stride - 1
    for day in np.minimum(ends, last).tolist():
        # The last look takes in orders placed after the last request, and so equals the headline.
        samples = activity.samples(sums_behind(metrics), through_day=day if day < last else None)
        date, users = to_datetime(day * DAY).date().isoformat(), np.count_nonzero(activity.first_day <= day)
        for arm, result in lifts(samples, metrics).items():
            looks[arm].append(Look(date=date, days=day - first + 1, users=int(users), lifts=result))
    return looks

"""From a study's activity to its totals, lifts and timeline."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from afterclick.clock import DAY, to_datetime
from afterclick.experiments.activity import EVERY_ROW, NO_SCENARIO, SUMS, Rows, StudyActivity
from afterclick.experiments.cohort import Cohort, Samples
from afterclick.experiments.metrics import GUARDRAILS, METRICS, sums_behind
from afterclick.experiments.results import Comparison, Lift, Look, Scenario, Totals, Week
from afterclick.experiments.statistics import ALPHA, Sums, estimate_lift
from afterclick.experiments.verdict import check_guardrails, clear_harm
from afterclick.experiments.versions import OTHERS, version_shares

MAX_DAILY_LOOKS = 30
MAX_SCENARIOS = 10  # clients name scenarios, so there can be any number
WEEK = 7


def totals(activity: StudyActivity, samples: Samples, rows: Rows = EVERY_ROW) -> dict[str, Totals]:
    """What every user did in these rows, beside the samples that are compared."""
    owners = activity.user[rows]
    users = activity.per_arm(np.bincount(owners, minlength=len(activity.arm)) > 0)
    arm_of_row = activity.arm[owners]
    columns = {name: np.bincount(arm_of_row, activity.sums[name][rows], len(samples)) for name in SUMS}
    result = {}
    for index, (arm, sample) in enumerate(samples.items()):
        sums = {name: float(column[index]) for name, column in columns.items()}
        # With one as the number of users, a metric that has no denominator stays a sum.
        figures = {name: metric.of(sums, users=1) for name, metric in METRICS.items()}
        result[arm] = Totals.model_validate(
            {**sums, **figures, "users": users[arm], "compared": levels(sample.during)}
        )
    return result


def levels(columns: Sums) -> dict[str, float | None]:
    """Each metric that these users' sums are enough for."""
    sums = {name: float(column.sum()) for name, column in columns.items()}
    return {
        name: metric.of(sums, users=len(columns[metric.numerator]))
        for name, metric in METRICS.items()
        if sums.keys() >= set(metric.sums)
    }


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


def daily_looks(cohort: Cohort, metric: str) -> dict[str, list[Look]]:
    looks: dict[str, list[Look]] = {arm: [] for arm in cohort.activity.arms[1:]}
    stride = max(1, math.ceil(cohort.activity.days / MAX_DAILY_LOOKS))
    for days in _stretches(cohort.activity, stride):
        for arm, look in _look(cohort, [metric], days[-1]).items():
            looks[arm].append(look)
    return looks


def weekly_looks(cohort: Cohort, metric: str, now: int) -> list[Week]:
    """Of a holdout's others."""
    activity, metrics, weeks = cohort.activity, _with_guardrails(metric), []
    for days in _stretches(activity, WEEK):
        look = _look(cohort, metrics, days[-1])[OTHERS]
        own = cohort.samples(sums_behind(metrics), _rows(activity, days[0], days[-1]), days[-1])
        with_traffic = int(np.isin(days, activity.request_days).sum())
        week = Week(
            **dict(look),
            week=math.ceil(look.days / WEEK),
            days_with_traffic=with_traffic,
            partial=with_traffic < WEEK or now < days.stop * DAY,
            own_lifts=lifts(own, metrics)[OTHERS],
            versions=version_shares(activity.versions, OTHERS, days),
        )
        weeks.append(week)
    return weeks


def by_scenario(cohort: Cohort, metric: str) -> dict[str, Scenario]:
    """The scenarios with the most impressions. Requests that name none are under the empty string."""
    activity = cohort.activity
    requested = activity.scenario != NO_SCENARIO
    shown = activity.sums["impressions"] * ~cohort.set_aside[activity.user]
    impressions = np.bincount(activity.scenario[requested], shown[requested])
    metrics = [name for name in _with_guardrails(metric) if name != "total_gmv"]
    scenarios = {}
    for index in np.argsort(-impressions, kind="stable")[:MAX_SCENARIOS]:
        rows = np.flatnonzero(activity.scenario == index)
        samples = cohort.samples(sums_behind(metrics), rows)
        scenarios[activity.scenarios[index]] = Scenario(
            arms=totals(activity, samples, rows), lifts=lifts(samples, metrics)
        )
    return scenarios


def _with_guardrails(metric: str) -> list[str]:
    return list(dict.fromkeys([metric, *GUARDRAILS]))


def _stretches(activity: StudyActivity, length: int) -> Iterator[range]:
    """The study's days, in stretches of this length.

    Those without requests are left out. A switch from the replay clock can leave years of them.
    """
    days = activity.request_days.tolist()
    for start in sorted({day - (day - days[0]) % length for day in days}):
        yield range(start, start + length)


def _look(cohort: Cohort, metrics: list[str], through_day: int) -> dict[str, Look]:
    activity = cohort.activity
    first, last = activity.request_days[[0, -1]].tolist()
    day = min(through_day, last)
    samples = cohort.samples(sums_behind(metrics), _rows(activity, first, day), day)
    date, users = to_datetime(day * DAY).date().isoformat(), int(np.count_nonzero(activity.first_day <= day))
    return {
        arm: Look(date=date, days=day - first + 1, users=users, lifts=result)
        for arm, result in lifts(samples, metrics).items()
    }


def _rows(activity: StudyActivity, first_day: int, last_day: int) -> Rows:
    """Orders placed after the last request count on its day, so that the last look equals the headline."""
    day = np.minimum(activity.day, activity.request_days[-1])
    return np.flatnonzero((first_day <= day) & (day <= last_day))

"""What someone who keeps reading a simulated study would ever be told, by the code that reports use."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from afterclick.clock import DAY, MINUTE
from afterclick.config.metric import MIN_DAYS
from afterclick.experiments import analysis
from afterclick.experiments.activity import StudyActivity
from afterclick.experiments.cohort import Cohort
from afterclick.experiments.metrics import GUARDRAILS, sums_behind
from afterclick.experiments.progress import StudyProgress
from afterclick.experiments.results import Comparison
from afterclick.experiments.statistics import check_sample_ratio
from afterclick.experiments.verdict import CLEAR_HARM, describe_mismatch, judge_experiment
from benchmarks.studies import BEFORE, CLICK_BOT, CRAWLER, DURING, WHALE, Design, simulate

_SUMS = sums_behind(GUARDRAILS)
_LONGEST_SKIP = 240 * MINUTE


@dataclass(frozen=True)
class Case:
    design: Design
    metric: str = "ctr"
    every: int = DAY  # between looks


_PERIODS = {"before": (BEFORE,), "during": (DURING,), "both": (BEFORE, DURING)}
_MIXED = (CRAWLER, CLICK_BOT, WHALE) * 5

CASES = {
    "A/A": Case(Design()),
    "A/A, three visits a day": Case(Design(users=2_000, visits_a_day=3)),
    "A/A, 5% holdout": Case(Design(users=20_000, baseline_share=0.05)),
    "A/A, 26 weeks": Case(Design(users=2_000, days=182), every=7 * DAY),
    **{
        f"{kind}s, {when}": Case(Design(outliers=(kind,) * 5, periods=periods), metric)
        for kind, metric in ((CRAWLER, "ctr"), (CLICK_BOT, "ctr"), (WHALE, "gmv"))
        for when, periods in _PERIODS.items()
    },
    "new ids": Case(Design(crawler_ids=20_000)),
    "60 outliers": Case(Design(outliers=_MIXED * 4)),
    "60 outliers, 5% holdout": Case(Design(users=20_000, baseline_share=0.05, outliers=_MIXED * 4)),
    "60 outliers, tiny holdout": Case(Design(baseline_share=0.025, outliers=_MIXED * 4)),
    "every minute": Case(Design(), every=MINUTE),
    "+15% lift": Case(Design(lift=0.15)),
    "+8% lift": Case(Design(lift=0.08)),
    "+8% lift, 15 outliers": Case(Design(lift=0.08, outliers=_MIXED)),
    "+8% lift, new ids": Case(Design(lift=0.08, crawler_ids=20_000)),
    "-15% lift": Case(Design(lift=-0.15)),
    "+50% spend": Case(Design(spend_lift=0.5), "gmv"),
    "+300% spend by the top 5%": Case(Design(spend_lift=3, spenders=0.05), "gmv"),
}


def rates(case: Case, trials: int) -> dict[str, float]:
    seen: Counter[str] = Counter()
    for seed in range(trials):
        seen.update(watch(case, seed))
    return {outcome: count / trials for outcome, count in seen.items()}


def watch(case: Case, seed: int) -> dict[str, bool]:
    design = case.design
    as_of = replay(simulate(design, seed), seed)
    truth = {"ctr": design.lift}
    if design.spenders == 1:
        truth["gmv"] = (1 + design.lift) * (1 + design.spend_lift) - 1
    decisions, harmful, mismatched, missed = set(), False, False, set()
    now = case.every
    while now <= design.days * DAY:
        activity = as_of(now)
        lifts = analysis.lifts(Cohort(activity).samples(_SUMS), GUARDRAILS)["treatment"]
        comparison = analysis.compare(lifts, case.metric)
        users = dict(zip(activity.arms, np.bincount(activity.arm, minlength=2).tolist(), strict=True))
        ratio = check_sample_ratio(list(users.values()), [design.baseline_share, 1 - design.baseline_share])
        progress = StudyProgress(running=True, days=now / DAY, wait=max(0, MIN_DAYS - now / DAY))
        mismatch = describe_mismatch(ratio, users)
        decisions.add(judge_experiment({"treatment": comparison}, case.metric, progress, mismatch).decision)
        harmful |= comparison.clearly_harmful
        mismatched |= ratio.mismatch
        missed |= {
            name for name in truth if (lift := lifts[name]) and not lift.low <= truth[name] <= lift.high
        }
        now += case.every * max(1, _safe_skip(comparison, case.metric, now) // case.every)
    return {
        "ship": "ship" in decisions,
        "stop": "stop" in decisions,
        "automatic stop": harmful,
        "mismatch": mismatched,
        **{f"{name.upper()} always covered": name not in missed for name in truth},
    }


def replay(activity: StudyActivity, seed: int) -> Callable[[int], StudyActivity]:
    """The study as it stood at any instant. A user's visits of one day arrive together, at a random time."""
    times = activity.day * DAY + np.random.default_rng([seed, 1]).integers(DAY, size=len(activity.day))
    rows = np.argsort(times)
    times, first_rows = times[rows], np.unique(activity.user[rows], return_index=True)[1]
    # With rows and users both in order of arrival, every earlier state is a prefix.
    users = np.argsort(first_rows)
    enrolled_at, user = times[first_rows[users]], np.argsort(users)[activity.user[rows]]
    arm, first_day, day = activity.arm[users], activity.first_day[users], activity.day[rows]
    before = {name: activity.before[name][users] for name in _SUMS}
    sums = {name: activity.sums[name][rows] for name in _SUMS}

    def as_of(now: int) -> StudyActivity:
        arrived, enrolled = np.searchsorted(times, now), np.searchsorted(enrolled_at, now)
        return replace(
            activity,
            last_request_at=now,
            arm=arm[:enrolled],
            first_day=first_day[:enrolled],
            before={name: column[:enrolled] for name, column in before.items()},
            user=user[:arrived],
            day=day[:arrived],
            scenario=activity.scenario[:arrived],
            sums={name: column[:arrived] for name, column in sums.items()},
        )

    return as_of


def _safe_skip(comparison: Comparison, metric: str, now: int) -> int:
    """How long no interval can plausibly reach a threshold: it would take a move of six standard deviations.

    Over a further share f of the time so far, an estimate moves by about √f standard errors, and an
    interval is about six of those wide. Skipping those looks makes 20,000 of them a study affordable.
    """
    gaps = [
        abs(gap) / (lift.high - lift.low)
        for name, lift in comparison.lifts.items()
        if lift
        for gap in (lift.high, lift.high + CLEAR_HARM, *([lift.low] if name == metric else []))
    ]
    return min(_LONGEST_SKIP, round(now * min(gaps, default=0.2) ** 2))

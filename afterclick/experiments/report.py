"""Reports on experiments and holdouts, from the event log."""

import numpy as np

from afterclick.clock import DAY, iso
from afterclick.experiments import analysis
from afterclick.experiments.activity import OTHERS, SUMS, Activity, read_activity
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.results import Arm, Report
from afterclick.experiments.statistics import Sample, check_sample_ratio, readiness
from afterclick.experiments.verdict import judge_experiment, judge_holdout, withheld
from afterclick.store.deployment import Deployments
from afterclick.store.deployment_state import HOLDOUT, Experiment, Holdout, State


def experiment_report(deployments: Deployments, name: str) -> Report:
    state = deployments.state()
    return read_report(deployments, state, state.experiment_named(name))


def holdout_report(deployments: Deployments, name: str) -> Report:
    """Everyone else against the holdout, so a positive lift is what later models have gained."""
    state = deployments.state()
    return read_report(deployments, state, state.holdout_named(name))


def build_report(state: State, study: Experiment | Holdout, activity: Activity, now: int) -> Report:
    samples = activity.samples(SUMS)
    users = dict(zip(activity.arms, np.bincount(activity.arm, minlength=len(samples)).tolist(), strict=True))
    lifts = analysis.lifts(samples, METRICS)
    comparisons = {arm: analysis.compare(by_metric, study.metric) for arm, by_metric in lifts.items()}
    for arm, looks in analysis.daily_looks(activity, study.metric).items():
        comparisons[arm].timeline = looks
    baseline, *others = samples.values()
    ready = min(readiness(METRICS[study.metric], baseline, sample) for sample in others)
    days = min(activity.days, len(activity.request_days))  # days without traffic say nothing about its pace
    versions: dict[str, str | None]
    if isinstance(study, Experiment):
        versions, shares = dict(study.arms), [study.share] * len(study.arms)
        verdict = judge_experiment(comparisons, study.metric, days, study.running, ready)
    else:
        versions = {HOLDOUT: study.version, OTHERS: state.champion if study.running else None}
        shares = [study.share, 1 - study.share]
        comparisons[OTHERS].weeks = analysis.weekly_looks(activity, study.metric)[OTHERS]
        verdict = judge_holdout(comparisons[OTHERS], study.metric, days, study.running, ready)
    sample_ratio = check_sample_ratio(list(users.values()), shares)
    if sample_ratio.mismatch:
        verdict = withheld(sample_ratio, users)
        for comparison in comparisons.values():
            comparison.clearly_harmful = False
    return Report(
        **dict(verdict),
        kind="experiment" if isinstance(study, Experiment) else "holdout",
        name=study.name,
        metric=study.metric,
        share=study.share,
        running=study.running,
        outcome=study.outcome,
        started_at=iso(study.started_at),
        ended_at=None if study.ended_at is None else iso(study.ended_at),
        days=activity.days,
        baseline=activity.arms[0],
        arms={
            arm: _describe_arm(state, versions[arm], sample, users[arm], study.ended_at or now)
            for arm, sample in samples.items()
        },
        comparisons=comparisons,
        scenarios=analysis.by_scenario(activity, study.metric),
        sample_ratio=sample_ratio,
    )


def read_report(deployments: Deployments, state: State, study: Experiment | Holdout) -> Report:
    return build_report(state, study, read_activity(deployments.engine, study), deployments.clock())


def _describe_arm(state: State, version: str | None, sample: Sample, users: int, now: int) -> Arm:
    trained = state.versions.get(version or "")
    return Arm(
        **dict(analysis.totals(sample, users)),
        total_gmv=float(sample.during["total_gmv"].sum()),
        version=version,
        model=state.label(version) if version else None,
        model_age_days=round(max(0, now - trained.trained_until) / DAY, 2) if trained else None,
    )

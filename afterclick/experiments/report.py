"""Reports on experiments and holdouts, from the event log."""

from afterclick.clock import DAY, iso
from afterclick.deployment.state import HOLDOUT, Experiment, Holdout, State
from afterclick.deployment.store import Deployments
from afterclick.experiments import analysis
from afterclick.experiments.activity import StudyActivity, read_activity
from afterclick.experiments.cohort import Cohort, Samples
from afterclick.experiments.metrics import METRICS, sums_behind
from afterclick.experiments.progress import measure_progress
from afterclick.experiments.results import Arm, Report
from afterclick.experiments.statistics import check_sample_ratio, readiness
from afterclick.experiments.verdict import describe_mismatch, judge_experiment, judge_holdout
from afterclick.experiments.versions import OTHERS, version_shares


def experiment_report(deployments: Deployments, name: str) -> Report:
    state = deployments.state()
    return read_report(deployments, state, state.experiment_named(name))


def holdout_report(deployments: Deployments, name: str) -> Report:
    """Everyone else against the holdout, so a positive lift is what later models have gained."""
    state = deployments.state()
    return read_report(deployments, state, state.holdout_named(name))


def read_report(deployments: Deployments, state: State, study: Experiment | Holdout) -> Report:
    return build_report(state, study, read_activity(deployments.engine, study), deployments.clock())


def build_report(state: State, study: Experiment | Holdout, activity: StudyActivity, now: int) -> Report:
    now = study.ended_at or now
    cohort = Cohort(activity)
    samples = cohort.samples(sums_behind(METRICS))
    arms = _describe_arms(state, study, cohort, samples, now)
    lifts = analysis.lifts(samples, METRICS)
    comparisons = {arm: analysis.compare(by_metric, study.metric) for arm, by_metric in lifts.items()}
    timelines = analysis.daily_looks(cohort, study.metric)
    for arm, looks in timelines.items():
        comparisons[arm].timeline = looks

    baseline, *others = samples.values()
    ready = min(readiness(METRICS[study.metric], baseline, sample) for sample in others)
    progress = measure_progress(study, activity, timelines.values(), ready, now)
    users = {name: arm.users for name, arm in arms.items()}
    shares = [study.share] * len(arms) if isinstance(study, Experiment) else [study.share, 1 - study.share]
    sample_ratio = check_sample_ratio(list(users.values()), shares)
    mismatch = describe_mismatch(sample_ratio, users)
    if isinstance(study, Experiment):
        verdict = judge_experiment(comparisons, study.metric, progress, mismatch)
    else:
        comparisons[OTHERS].weeks = analysis.weekly_looks(cohort, study.metric, now)
        verdict = judge_holdout(comparisons[OTHERS], study.metric, progress, mismatch)
    served = (version for arm in arms.values() for version in arm.versions)
    return Report(
        **dict(verdict),
        kind="experiment" if isinstance(study, Experiment) else "holdout",
        name=study.name,
        metric=study.metric,
        share=study.share,
        min_days=study.min_days,
        running=study.running,
        outcome=study.outcome,
        frozen=study.frozen if isinstance(study, Holdout) else None,
        started_at=iso(study.started_at),
        ended_at=None if study.ended_at is None else iso(study.ended_at),
        days=activity.days,
        baseline=activity.arms[0],
        arms=arms,
        comparisons=comparisons,
        scenarios=analysis.by_scenario(cohort, study.metric),
        sample_ratio=sample_ratio,
        recipes={name: state.recipe(name) if name in state.versions else name for name in served},
    )


def _describe_arms(
    state: State, study: Experiment | Holdout, cohort: Cohort, samples: Samples, now: int
) -> dict[str, Arm]:
    activity = cohort.activity
    assigned = study.arms if isinstance(study, Experiment) else {HOLDOUT: study.version}
    total_gmv = activity.per_arm(activity.per_user(["total_gmv"])["total_gmv"])
    set_aside = activity.per_arm(cohort.set_aside)
    capped = activity.per_arm(cohort.capped(sums_behind(METRICS)))
    arms = {}
    for arm, totals in analysis.totals(activity, samples).items():
        versions = version_shares(activity.versions, arm)
        version = assigned.get(arm) or (next(iter(versions)) if len(versions) == 1 else None)
        trained = state.versions.get(version or "")
        arms[arm] = Arm(
            **dict(totals),
            total_gmv=total_gmv[arm],
            users_set_aside=round(set_aside[arm]),
            users_capped=round(capped[arm]),
            before=analysis.levels(samples[arm].before),
            versions=versions,
            version=version,
            model=state.label(version) if version else None,
            model_age_days=round(max(0, now - trained.trained_until) / DAY, 2) if trained else None,
        )
    return arms

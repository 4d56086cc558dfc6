"""Ends an experiment that is doing clear harm or is broken, if it was started with `auto_stop`."""

from afterclick.clock import MINUTE, SECOND, Clock, wall_clock
from afterclick.db.database import writing
from afterclick.db.locks import holding
from afterclick.db.variables import Variable
from afterclick.deployment.store import Deployments
from afterclick.errors import InputError
from afterclick.experiments.recent import reuse_seconds
from afterclick.experiments.report import experiment_report
from afterclick.experiments.verdict import clear_harm, describe_mismatch

_LOOK_EVERY = MINUTE  # or less often, where reports are slow

_NEXT_LOOK = Variable("guardrail", ("", 0))  # at which experiment, and when in wall time


def stop_if_harmful(deployments: Deployments, wall: Clock = wall_clock) -> str | None:
    """Why the running experiment was just stopped, if it was.

    Any number of replicas may call this, as often as they like. Only one looks, and only when a look is due.
    """
    engine, experiment = deployments.engine, deployments.state().experiment
    if experiment is None or not experiment.auto_stop:
        return None
    with holding(engine, "guardrail", wait=False) as held:
        with engine.connect() as connection:
            name, due = _NEXT_LOOK.get(connection)
        if not held or (name == experiment.name and wall() < due):
            return None
        started = wall()
        reason = _look(deployments, experiment.name)
        pause = max(_LOOK_EVERY, round(reuse_seconds((wall() - started) / SECOND) * SECOND))
        with writing(engine) as connection:
            _NEXT_LOOK.set(connection, (experiment.name, started + pause))
    return reason


def _look(deployments: Deployments, name: str) -> str | None:
    report = experiment_report(deployments, name)
    harms = [
        f"{arm} {clear_harm(comparison.lifts, report.metric)}"
        for arm, comparison in report.comparisons.items()
        if comparison.clearly_harmful
    ]
    # An arm that fails to answer has no clicks to lose, and shows only in its missing users.
    if mismatch := describe_mismatch(
        report.sample_ratio, {name: arm.users for name, arm in report.arms.items()}
    ):
        harms.append(f"a {mismatch}")
    if not harms:
        return None
    reason = f"Stopped automatically: {'; '.join(harms)}."
    try:
        deployments.stop_experiment(name, reason=reason)
    except InputError:  # someone else has just ended it
        return None
    return reason

"""Ends an experiment that is doing clear harm, if it was started with `auto_stop`."""

from afterclick.errors import InputError
from afterclick.experiments.report import experiment_report
from afterclick.experiments.verdict import clear_harm
from afterclick.store.deployment import Deployments


def stop_if_harmful(deployments: Deployments) -> str | None:
    """Why the running experiment was just stopped, if it was. Any number of replicas may call this."""
    experiment = deployments.state().experiment
    if experiment is None or not experiment.auto_stop:
        return None
    report = experiment_report(deployments, experiment.name)
    harms = [
        f"{arm} {clear_harm(comparison.lifts, report.metric)}"
        for arm, comparison in report.comparisons.items()
        if comparison.clearly_harmful
    ]
    if not harms:
        return None
    reason = f"Stopped automatically: {'; '.join(harms)}."
    try:
        deployments.stop_experiment(experiment.name, reason=reason)
    except InputError:  # someone else has just ended it
        return None
    return reason

"""What `afterclick status` and the console say about the deployment."""

from typing import Any

from afterclick.clock import iso
from afterclick.store.deployment import Deployments, Replica
from afterclick.store.deployment_state import State, Study

RECENT_CHANGES = 20


def read_status(deployments: Deployments) -> dict[str, Any]:
    """Ready for JSON. `experiments` and `holdouts` are those running; `ended` has the rest."""
    state = deployments.state()
    studies = [*state.experiments.values(), *state.holdouts.values()]
    ended = sorted((study for study in studies if not study.running), key=lambda study: study.end_period or 0)
    replicas = deployments.replicas()
    return {
        "now": iso(deployments.clock()),
        "warnings": _warnings(deployments, state, replicas),
        "champion": state.champion,
        "rollback_to": state.former_champions[-1] if state.former_champions else None,
        "traffic": [{**dict(route), "label": state.label(route.version)} for route in state.routes],
        "experiments": [_describe(state.experiment)] if state.experiment else [],
        "holdouts": [_describe(holdout) for holdout in state.running_holdouts],
        "ended": [_describe(study) for study in ended],
        "queue": [waiting.version for waiting in state.queue],
        "versions": [
            {
                **version.model_dump(exclude={"spec"}),
                "created_at": iso(version.created_at),
                "trained_until": iso(version.trained_until),
                "live": version.name in state.live_versions,
            }
            for version in state.versions.values()
        ],
        "replicas": [replica.model_dump() for replica in replicas],
        "changes": [{**dict(change), "at": iso(change.at)} for change in deployments.changes(RECENT_CHANGES)],
    }


def _warnings(deployments: Deployments, state: State, replicas: list[Replica]) -> list[str]:
    failures = {version: error for replica in replicas for version, error in replica.errors.items()}
    return [f"A replica cannot load {version}. {error}" for version, error in failures.items()]


def _describe(study: Study) -> dict[str, Any]:
    return {
        "kind": type(study).__name__.lower(),
        **study.model_dump(exclude={"first_period", "end_period", "behind", "buckets"}),
        "started_at": iso(study.started_at),
        "ended_at": None if study.ended_at is None else iso(study.ended_at),
    }

"""What `afterclick status` and the console say about the deployment."""

from typing import Any

from sqlalchemy import func, select

from afterclick.clock import DAY, iso, readable
from afterclick.db.database import reading
from afterclick.deployment.published import PUBLISHED
from afterclick.deployment.state import State, Study
from afterclick.deployment.store import Deployments, Replica
from afterclick.eventlog.tables import events
from afterclick.eventlog.watermark import end_of_log

RECENT_CHANGES = 20
QUIET_FOR = 2 * DAY  # longer than the gap between nightly exports
MISSED_REFRESHES = 3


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
        "traffic": [
            {**dict(route), "label": state.label(route.version)} for route in state.routes if route.share
        ],
        "experiments": [_describe(state.experiment)] if state.experiment else [],
        "holdouts": [_describe(holdout) for holdout in state.running_holdouts],
        "ended": [_describe(study) for study in ended],
        "queue": [waiting.version for waiting in state.queue],
        "versions": [
            {
                **version.model_dump(exclude={"spec", "awaits_features", "reached"}),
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
    warnings = [f"A replica cannot load {version}. {error}" for version, error in failures.items()]
    stale = _staleness(deployments, state, is_serving=bool(replicas))
    return [*warnings, f"Features are stale: {stale}"] if stale else warnings


def _staleness(deployments: Deployments, state: State, *, is_serving: bool) -> str | None:
    now = deployments.clock()
    with reading(deployments.engine) as connection:
        aggregates, last_received = PUBLISHED.get(connection)["crowds"], end_of_log(connection)
        first_received = connection.scalar(select(func.min(events.c.received_at))) or 0
    for spec in state.live_specs:
        if counts := aggregates.get(spec.aggregates_key):
            last_event, refreshed = max(counts["base"]["until"], last_received), counts["latest"]["until"]
            if now - last_event > QUIET_FOR:
                advice = "For old data, use `serve --clock replay`."
                return f"the latest event is from {readable(last_event)}. {advice}"
            # A few events to try the server out do not make old data fresh.
            if first_received - counts["base"]["until"] > QUIET_FOR > now - first_received:
                return (
                    f"the data ends at {readable(counts['base']['until'])}, and events resume only at "
                    f"{readable(first_received)}. To rehearse, use `serve --clock replay` in a new home."
                )
            if now - refreshed > MISSED_REFRESHES * spec.refresh:
                advice = "See the server's log." if is_serving else "A running server refreshes them."
                return f"aggregates end at {readable(refreshed)}. {advice}"
    return None


def _describe(study: Study) -> dict[str, Any]:
    return {
        "kind": type(study).__name__.lower(),
        **study.model_dump(exclude={"first_period", "end_period", "behind", "buckets", "ramps"}),
        "started_at": iso(study.started_at),
        "ended_at": None if study.ended_at is None else iso(study.ended_at),
    }

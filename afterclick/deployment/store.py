"""The deployment state in the database. Commands and the pipeline write it, and replicas watch it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection, Engine, delete, insert, select, update

from afterclick.clock import HOUR, SECOND, Clock, wall_clock
from afterclick.config.deploy import DeployConfig
from afterclick.config.metric import MIN_DAYS, PrimaryMetric
from afterclick.config.recipe import Recipe
from afterclick.config.rules import Rules
from afterclick.db.database import open_database, writing
from afterclick.deployment import runs
from afterclick.deployment.rules import offer_rules, set_rules
from afterclick.deployment.runs import Plan
from afterclick.deployment.state import FORMAT, Change, Outcome, State, Version
from afterclick.deployment.tables import deployment, deployment_changes, replicas
from afterclick.deployment.transitions import Editor
from afterclick.deployment.upgrade import recover_recipes, upgrade
from afterclick.errors import AfterclickError
from afterclick.eventlog.clock import SharedClock
from afterclick.settings import Settings

T = TypeVar("T")

# A replica that has not reported for this long is taken to be gone.
REPLICA_TIMEOUT = 30 * SECOND
NO_REASON = "No reason was given."


class Replica(BaseModel):
    name: str
    revision: int  # of the state that it routes by
    versions: list[str]  # those that it has loaded and warmed
    errors: dict[str, str]  # why it could not load the others


class Deployments:
    """Each method is one transaction: it happens whole or, with an InputError, not at all."""

    def __init__(self, engine: Engine, clock: Clock, *, dry_run: bool = False) -> None:
        self.engine = engine
        self.clock = clock
        self._dry_run = dry_run

    def dry_run(self) -> "Deployments":
        """Its methods answer and refuse as these do, and change nothing."""
        return Deployments(self.engine, self.clock, dry_run=True)

    def revision(self) -> int:
        """A number that changes whenever the state does, and is cheap to poll."""
        with self.engine.connect() as connection:
            return connection.scalar(select(deployment.c.revision)) or 0

    def state(self) -> State:
        with self.engine.connect() as connection:
            return _read_state(connection)

    def changes(self, limit: int) -> list[Change]:
        """The latest changes, newest first."""
        query = select(deployment_changes).order_by(deployment_changes.c.id.desc()).limit(limit)
        with self.engine.connect() as connection:
            return [Change.model_validate(dict(row)) for row in connection.execute(query).mappings()]

    def reserve_version(self) -> str:
        """A version name that no other run will get."""
        return self._edit(lambda editor: editor.reserve_version(wall_clock()))

    def record(self, version: Version) -> None:
        """Add a model that the gate has judged. Nothing live changes."""
        self._edit(lambda editor: editor.record(version))

    def note_features_online(self, versions: Iterable[str]) -> None:
        def edit(editor: Editor) -> None:
            for name in versions:
                editor.state.versions[name].awaits_features = False

        self._edit(edit)

    def plan(
        self,
        own: Recipe,
        config: DeployConfig,
        settings: Settings,
        *,
        retrain: bool,
        unusable: Mapping[str, str] | None = None,
    ) -> Plan:
        """What a run of this recipe is to train. Nothing live changes."""

        def edit(editor: Editor) -> Plan:
            recover_recipes(editor.state, settings)
            return runs.plan(editor, own, config, retrain=retrain, unusable=unusable or {})

        return self._edit(edit)

    def deploy(
        self, configs: Mapping[str, DeployConfig], rules: Mapping[str, Rules] | None = None
    ) -> dict[str, Outcome]:
        """Put a run's recorded versions to work, each with its own strategy. Safe to repeat.

        The run's rules, if its config has any, go live only with one of them.
        """

        def edit(editor: Editor) -> dict[str, Outcome]:
            outcomes = runs.deploy(editor, configs)
            live = next((name for name, outcome in outcomes.items() if outcome.status == "live"), None)
            if live and rules is not None:
                outcomes[live].reason += offer_rules(editor, rules, live)
            return outcomes

        return self._edit(edit)

    def set_rules(self, rules: Mapping[str, Rules], reason: str = NO_REASON) -> None:
        self._edit(lambda editor: set_rules(editor, rules, reason))

    def promote(self, version: str, reason: str = NO_REASON) -> None:
        self._edit(lambda editor: editor.promote(version, reason))

    def rollback(self, reason: str = NO_REASON) -> None:
        self._edit(lambda editor: editor.rollback(reason))

    def start_experiment(
        self,
        name: str,
        treatments: Sequence[str],
        share: float,
        *,
        metric: PrimaryMetric = "ctr",
        min_days: float = MIN_DAYS,
        auto_stop: bool = False,
        reason: str = NO_REASON,
    ) -> None:
        self._edit(
            lambda editor: editor.start_experiment(
                name, treatments, share, metric, min_days, auto_stop, reason
            )
        )

    def ramp_experiment(self, name: str, share: float, reason: str = NO_REASON) -> None:
        self._edit(lambda editor: editor.ramp_experiment(name, share, reason))

    def stop_experiment(self, name: str, *, ship: str | None = None, reason: str = NO_REASON) -> None:
        """`ship` names the arm whose version becomes champion."""
        self._edit(lambda editor: editor.stop_experiment(name, ship, reason))

    def start_holdout(
        self,
        name: str,
        share: float,
        *,
        version: str | None = None,
        metric: PrimaryMetric = "ctr",
        min_days: float = MIN_DAYS,
        reason: str = NO_REASON,
    ) -> None:
        self._edit(lambda editor: editor.start_holdout(name, share, version, metric, min_days, reason))

    def stop_holdout(self, name: str, reason: str = NO_REASON) -> None:
        self._edit(lambda editor: editor.stop_holdout(name, reason))

    def release_bundles(self) -> list[str]:
        """The versions whose bundles the caller should now delete. None of them can go live again."""
        loaded = {version for replica in self.replicas() for version in replica.versions}
        return self._edit(lambda editor: editor.release_bundles(loaded, wall_clock()))

    def report_replica(
        self, name: str, revision: int, versions: Iterable[str], errors: Mapping[str, str]
    ) -> None:
        """A replica calls this after each switch, and every few seconds in between."""
        report = Replica(name=name, revision=revision, versions=list(versions), errors=dict(errors))
        now = wall_clock()
        with writing(self.engine) as connection:
            connection.execute(
                delete(replicas).where((replicas.c.name == name) | (replicas.c.seen_at < now - HOUR))
            )
            connection.execute(
                insert(replicas).values(name=name, seen_at=now, report=report.model_dump_json())
            )

    def remove_replica(self, name: str) -> None:
        with writing(self.engine) as connection:
            connection.execute(delete(replicas).where(replicas.c.name == name))

    def replicas(self) -> list[Replica]:
        """The replicas that are running now."""
        recent = replicas.c.seen_at > wall_clock() - REPLICA_TIMEOUT
        with self.engine.connect() as connection:
            reports = connection.scalars(select(replicas.c.report).where(recent).order_by(replicas.c.name))
            return [Replica.model_validate_json(report) for report in reports]

    def _edit(self, edit: Callable[[Editor], T]) -> T:
        now = self.clock()
        with writing(self.engine, lock="deployment") as connection:
            before = _read_state(connection)
            editor = Editor(before.model_copy(deep=True), now)
            result = edit(editor)
            editor.state.note_use()
            if editor.state != before and not self._dry_run:
                editor.state.revision += 1
                connection.execute(
                    update(deployment) if before.revision else insert(deployment).values(id=1),
                    {"revision": editor.state.revision, "state": editor.state.model_dump_json()},
                )
                for change in editor.changes:
                    connection.execute(insert(deployment_changes), change.model_dump())
            return result


def open_deployments(settings: Settings) -> Deployments:
    """On whichever clock the server last used."""
    engine = open_database(settings)
    return Deployments(engine, SharedClock(engine))


def _read_state(connection: Connection) -> State:
    document = json.loads(connection.scalar(select(deployment.c.state)) or "{}")
    if document.get("format", FORMAT) > FORMAT:
        raise AfterclickError("The deployment state was written by a newer afterclick. Upgrade this one.")
    state = State.model_validate(document)
    if state.format < FORMAT:
        upgrade(state, connection.scalars(select(deployment_changes.c.action)))
    return state

"""What each step does with a run's folder. All of them are safe to repeat.

Each step is a process of its own, so each imports only what it uses: the libraries take seconds to load.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from afterclick.components.run import Run
from afterclick.config.root import Config
from afterclick.errors import AfterclickError
from afterclick.progress import Progress
from afterclick.runtime import ray_session
from afterclick.settings import Settings
from afterclick.store.deployment import Deployments, open_deployments


def validate(run: Run, config: Config, progress: Progress) -> None:
    from afterclick.data.prepare import prepare_log
    from afterclick.data.window import window_start
    from afterclick.store.database import open_database
    from afterclick.store.export import daily_events, export_events

    received_before = None
    if config.data.server_log:
        engine = open_database(run.settings)
        since = window_start(daily_events(engine, run.settings), config.split)
        received_before = export_events(
            engine, run.settings, run.server_events, config.features.context_columns, since or 0
        )
    validation = prepare_log(
        config,
        run.log,
        server_events=None if received_before is None else run.server_events,
        received_before=received_before,
        rejects=run.folder / "rejected.csv",
        progress=progress,
    )
    run.write("config", config.model_dump(mode="json"))
    run.write("validate", validation.to_json())


def features(run: Run, progress: Progress) -> None:
    from afterclick.data.log import Log
    from afterclick.data.schema import PARTS
    from afterclick.features.build import build_dataset

    run.dataset.delete()
    with _mapper(run.settings) as mapper:
        dataset = build_dataset(
            Log.open(run.log),
            run.config.features.spec(),
            run.dataset,
            mapper=mapper,
            progress=progress,
        )
    sizes = {
        f"{part}_impressions": sum(shard.impressions for shard in dataset.shards(part)) for part in PARTS
    }
    run.write("features", sizes)


def train(run: Run, progress: Progress) -> None:
    from afterclick.features.dataset import Dataset
    from afterclick.training.launcher import train_on_ray

    config, dataset = run.config, Dataset.open(run.dataset)
    info = train_on_ray(
        dataset, config.model, config.train, run.model, run.settings, progress, recipe=config.recipe
    )
    run.write("train", info.metrics)


def evaluate(run: Run, progress: Progress) -> None:
    from afterclick.data.log import Log
    from afterclick.evaluation.evaluate import evaluate
    from afterclick.features.dataset import Dataset
    from afterclick.store.bundle import bundle_location
    from afterclick.store.deployment_state import PASSTHROUGH

    incumbent = open_deployments(run.settings).state().incumbent(run.config.recipe)
    rival = (
        None if incumbent is None or incumbent == PASSTHROUGH else bundle_location(run.settings, incumbent)
    )
    log, dataset = Log.open(run.log), Dataset.open(run.dataset)
    with _mapper(run.settings) as mapper:
        found = evaluate(log, dataset, run.model, rival, run.evaluation, mapper=mapper, progress=progress)
    run.write("evaluate", {"incumbent": incumbent, "evaluation": found.model_dump(mode="json")})


def gate(run: Run) -> bool:
    """Record the model as a version, passed or refused. Nothing that is live changes."""
    from pydantic import TypeAdapter

    from afterclick.data.validation import Validation
    from afterclick.evaluation.gate import decide
    from afterclick.evaluation.results import Evaluation
    from afterclick.pages import run_report
    from afterclick.store.bundle import bundle_location, publish_bundle
    from afterclick.store.deployment_state import Version

    evaluated = run.read("evaluate")
    evaluation = Evaluation.model_validate(evaluated["evaluation"])
    decision = decide(evaluation, run.config.gate)
    if run.has("outcome"):
        return decision.passed

    deployments = open_deployments(run.settings)
    if not run.has("version"):
        run.write("version", {"name": deployments.reserve_version()})
    name = run.read("version")["name"]
    info = publish_bundle(
        run.model, bundle_location(run.settings, name), {"test": evaluation.test.model_dump()}
    )
    validation = TypeAdapter(Validation).validate_python(run.read("validate"))
    run.report.write_bytes(run_report.render(validation, info, evaluation, decision, version=name).encode())
    deployments.record(
        Version(
            name=name,
            recipe=info.recipe,
            label=info.label,
            spec=info.spec,
            trained_until=info.trained_until,
            passed=decision.passed,
            compared_with=evaluated["incumbent"],
            reasons=decision.reasons,
            metrics={"auc": evaluation.test.auc, "log_loss": evaluation.test.log_loss},
        )
    )
    if not decision.passed:
        _finish(run, deployments, "refused", decision.reason)
    return decision.passed


def materialize(run: Run, progress: Progress) -> dict[str, Any]:
    from afterclick.features.dataset import Dataset
    from afterclick.online.materialize import materialize

    dataset = Dataset.open(run.dataset)
    return materialize(dataset, run.settings, attribution=run.config.attribution, progress=progress)


def deploy(run: Run, *, wait_seconds: float, needs_server: bool) -> str:
    deployments, name = open_deployments(run.settings), run.read("version")["name"]
    outcome = deployments.deploy(name, run.config.deploy)
    if outcome.status == "live":
        wait_until_served(deployments, name, wait_seconds, needs_server=needs_server)
    _finish(run, deployments, outcome.status, outcome.reason)
    return outcome.status


# The steps that use Ray when there is a cluster.
HEAVY: dict[str, Callable[[Run, Progress], None]] = {
    "features": features,
    "train": train,
    "evaluate": evaluate,
}


def wait_until_served(deployments: Deployments, version: str, seconds: float, *, needs_server: bool) -> None:
    """Return once every running replica has loaded the version, or something else has replaced it."""
    deadline = time.monotonic() + seconds
    while version in deployments.state().live_versions:
        replicas = deployments.replicas()
        behind = [replica for replica in replicas if version not in replica.versions]
        if not behind and (replicas or not needs_server):
            return
        if time.monotonic() > deadline:
            causes = [f"{r.name}: {r.errors.get(version, 'still loading.')}" for r in behind]
            raise AfterclickError(
                f"{version} is deployed, but was not being served after {seconds:g} s. "
                + (" ".join(causes) or "No server is running.")
            )
        time.sleep(0.2)


def _finish(run: Run, deployments: Deployments, status: str, reason: str) -> None:
    from afterclick.store.bundle import bundle_location

    for version in deployments.release_bundles():
        bundle_location(run.settings, version).delete()
    run.finish(status, reason)


@contextmanager
def _mapper(settings: Settings) -> Iterator[Callable[..., Any]]:
    """On one machine, starting Ray would cost more than it saves."""
    if settings.ray_address is None:
        yield map
        return
    with ray_session(settings):
        from afterclick.components.ray_data import map_on_cluster

        yield map_on_cluster

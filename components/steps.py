"""What each step does with a run's folder, for every model of the run. All of them are safe to repeat.

Each step is a process of its own, so each imports only what it uses: the libraries take seconds to load.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from afterclick.components.run import Challenger, Run
from afterclick.config.recipe import Recipe
from afterclick.config.root import Config
from afterclick.deployment.state import PASSTHROUGH, Outcome, State, Version
from afterclick.deployment.store import Deployments, open_deployments
from afterclick.errors import AfterclickError
from afterclick.features.spec import UnusableFeatureError
from afterclick.progress import Progress
from afterclick.runtime import ray_session
from afterclick.settings import Settings


def validate(run: Run, config: Config, progress: Progress, *, retrain: bool = False) -> None:
    """Decide which models to train, and prepare one log for them all."""
    from afterclick.components.live_columns import check_rules_after, types_to_keep
    from afterclick.components.live_data import check_against_live, measure_data
    from afterclick.data.log import Log
    from afterclick.data.prepare import prepare_log
    from afterclick.data.window import window_start
    from afterclick.eventlog.export import daily_events, export_events
    from afterclick.eventlog.forgotten import read_forgotten
    from afterclick.online.training_catalogue import add_live_catalogue

    deployments = open_deployments(run.settings)
    own = Recipe.of(config.feature_spec(), config.model, config.train, config.retrieval, config.objective)
    unusable = unusable_features(deployments.state())
    plan = deployments.dry_run().plan(own, config.deploy, run.settings, retrain=retrain, unusable=unusable)
    columns = config.features.with_columns_of([recipe.features for recipe in plan.recipes.values()])

    forgotten = read_forgotten(deployments.engine)
    since = received_before = None
    if config.data.server_log:
        since = window_start(daily_events(deployments.engine, run.settings), config.split)
        received_before = export_events(
            deployments.engine, run.settings, run.server_events, [*columns.context_columns], since or 0
        )
    validation = prepare_log(
        config.model_copy(update={"features": columns}),
        run.log,
        server_events=None if received_before is None else run.server_events,
        received_before=received_before,
        forgotten=forgotten,
        live_types=types_to_keep(run.settings),
        rejects=run.folder / "rejected.csv",
        data_docs=run.folder / "data_docs",
        progress=progress,
    )
    if config.data.server_log:
        add_live_catalogue(Log.open(run.log), run.settings)
    size = measure_data(run, validation, is_cut=bool(since or validation.window_from))
    if any(model.deploy.strategy != "none" for model in plan.models):
        check_against_live(run.settings, size, config.gate)
        check_rules_after(run, config.rules)
    deployments.plan(own, config.deploy, run.settings, retrain=retrain, unusable=unusable)  # records recipes
    run.write("config", config.model_dump(mode="json"))
    run.write("plan", plan.model_dump(mode="json"))
    run.write("size", size._asdict())
    run.write("validate", validation.to_json())


def unusable_features(state: State) -> dict[str, str]:
    """The live and queued versions whose features a team's Feast repository no longer defines, and why."""
    reasons = {}
    for name in filter(state.reads_feast, sorted({*state.live_versions, *(w.version for w in state.queue)})):
        from afterclick.features.external.repository import Repository

        try:
            Repository(state.versions[name].spec)
        except UnusableFeatureError as error:
            reasons[name] = str(error)
    return reasons


def features(run: Run, progress: Progress) -> None:
    from afterclick.data.log import Log
    from afterclick.data.schema import SPLITS
    from afterclick.features.offline.build import build_dataset

    sizes = {}
    with _mapper(run.settings) as mapper:
        for location, spec in {each.dataset: each.recipe.features for each in run.challengers}.items():
            location.delete()
            dataset = build_dataset(Log.open(run.log), spec, location, mapper=mapper, progress=progress)
            sizes = {
                f"{split}_impressions": sum(s.impressions for s in dataset.shards(split)) for split in SPLITS
            }
    run.write("features", sizes)


def train(run: Run, progress: Progress) -> None:
    from afterclick.features.offline.dataset import Dataset
    from afterclick.training.launcher import train_on_ray

    with ExitStack() as stack:
        if len(run.challengers) > 1:
            stack.enter_context(ray_session(run.settings))  # so that Ray starts once for them all
        for each in run.challengers:
            info = train_on_ray(
                Dataset.open(each.dataset),
                each.recipe.model_settings(),
                each.recipe.train_settings(run.config.train),
                each.model,
                run.settings,
                progress,
                retrieval=each.recipe.retrieval_settings(),
                objective=each.recipe.objective,
                recipe=each.recipe_name,
            )
            each.write("train", info.metrics)


def evaluate(run: Run, progress: Progress) -> None:
    from afterclick.data.log import Log
    from afterclick.evaluation.evaluate import evaluate
    from afterclick.features.offline.dataset import Dataset
    from afterclick.inference.bundle import bundle_location

    state, log = open_deployments(run.settings).state(), Log.open(run.log)
    with _mapper(run.settings) as mapper:
        for each in run.challengers:
            incumbent = state.incumbent(each.recipe_name)
            rival = (
                bundle_location(run.settings, incumbent) if incumbent and incumbent != PASSTHROUGH else None
            )
            dataset = Dataset.open(each.dataset)
            found = evaluate(
                log, dataset, each.model, rival, each.evaluation, mapper=mapper, progress=progress
            )
            record = {
                "incumbent": incumbent,
                "is_retrain": incumbent is not None and state.recipe(incumbent) == each.recipe_name,
                "evaluation": found.model_dump(mode="json"),
            }
            each.write("evaluate", record)


def gate(run: Run) -> bool:
    """Record each model as a version, and say whether any passed. Nothing that is live changes."""
    deployments = open_deployments(run.settings)
    passed = [_judge(run, each, deployments) for each in run.challengers]
    if not any(passed) and not run.has("outcome"):
        _finish(run, deployments, {})
    return any(passed)


def materialize(run: Run, progress: Progress) -> dict[str, Any]:
    """Put online the features of the models that `deploy` is about to make live or queue, if any."""
    from afterclick.components.live_data import put_online

    foreseen = _deploy(run, open_deployments(run.settings).dry_run())
    going = [each for each in run.challengers if foreseen[each.version].status != "skipped"]
    return put_online(run, going, progress)


def deploy(run: Run, *, wait_seconds: float, needs_server: bool) -> str:
    from afterclick.components.live_data import bring_online

    deployments = open_deployments(run.settings)
    # The state may have changed since `materialize` foresaw it.
    foreseen = _deploy(run, deployments.dry_run())
    bring_online(run.settings, [name for name, outcome in foreseen.items() if outcome.status != "skipped"])
    outcomes = _deploy(run, deployments)
    for name, outcome in outcomes.items():
        if outcome.status == "live":
            wait_until_served(deployments, name, wait_seconds, needs_server=needs_server)
    _finish(run, deployments, outcomes)
    return str(run.read("outcome")["status"])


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


def _judge(run: Run, challenger: Challenger, deployments: Deployments) -> bool:
    from pydantic import TypeAdapter

    from afterclick.data.validation.result import Validation
    from afterclick.evaluation.gate import decide
    from afterclick.evaluation.results import Evaluation
    from afterclick.inference.bundle import bundle_location, publish_bundle
    from afterclick.reports import run_report

    evaluated = challenger.read("evaluate")
    evaluation = Evaluation.model_validate(evaluated["evaluation"])
    decision = decide(evaluation, run.config.gate, is_retrain=evaluated["is_retrain"])
    if run.has("outcome"):
        return decision.passed

    if not challenger.has("version"):
        challenger.write("version", {"name": deployments.reserve_version()})
    name = challenger.version
    info = publish_bundle(
        challenger.model, bundle_location(run.settings, name), {"test": evaluation.test.model_dump()}
    )
    validation = TypeAdapter(Validation).validate_python(run.read("validate"))
    page = run_report.render(
        validation, info, evaluation, decision, version=name, folder=challenger.folder.url
    )
    challenger.report.write_bytes(page.encode())
    deployments.record(
        Version(
            name=name,
            recipe=challenger.recipe_name,
            label=info.label,
            spec=info.spec,
            trained_until=info.trained_until,
            passed=decision.passed,
            compared_with=evaluated["incumbent"],
            reasons=decision.reasons,
            metrics={"auc": evaluation.test.auc, "log_loss": evaluation.test.log_loss},
            run=run.name,
            awaits_features=decision.passed,
        )
    )
    return decision.passed


def _deploy(run: Run, deployments: Deployments) -> dict[str, Outcome]:
    return deployments.deploy({each.version: each.deploy for each in run.challengers}, run.config.rules)


def _finish(run: Run, deployments: Deployments, outcomes: dict[str, Outcome]) -> None:
    from afterclick.components.live_data import live_run
    from afterclick.inference.bundle import bundle_location

    for name in deployments.release_bundles():
        bundle_location(run.settings, name).delete()
    versions = deployments.state().versions
    models = [
        outcomes[version.name].model_dump()
        if version.passed
        else {"status": "refused", "reason": " ".join(version.reasons)}
        for version in (versions[each.version] for each in run.challengers)
    ]
    idle = {"status": "skipped", "reason": " ".join(["There is nothing to train.", *run.plan.notes])}
    waiting = {
        version.run
        for version in versions.values()
        if version.run and version.awaits_features and version.has_bundle
    }
    if live := live_run(run.settings):
        waiting.add(live)
    run.finish({**(models[0] if models else idle), "models": models}, waiting)


@contextmanager
def _mapper(settings: Settings) -> Iterator[Callable[..., Any]]:
    """On one machine, starting Ray would cost more than it saves."""
    if settings.ray_address is None:
        yield map
        return
    with ray_session(settings):
        from afterclick.components.ray_data import map_on_cluster

        yield map_on_cluster

"""The Kubeflow components. Kubeflow ships each function's source alone, so each has its own imports."""

from collections.abc import Callable
from typing import Any

from kfp import dsl
from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

# The DAG sets the real image, which has kfp in it already.
component: Callable[[Any], Any] = dsl.component(
    base_image="afterclick", install_kfp_package=False, artifact_previews=False
)


@component
def validate(
    config: str,
    epochs: int,
    workers: int,
    enforce_gate: bool,
    strategy: str,
    retrain: bool,
    log: Output[Dataset],
    metrics: Output[Metrics],
) -> None:
    """Choose the models to train. Read the files and the server's own events, and check them."""
    import json

    from afterclick.components import execution, messages, steps
    from afterclick.config.root import Config

    with execution.step("validate") as run:
        chosen = json.loads(config)
        chosen["train"] |= {"epochs": int(epochs), "workers": int(workers)}
        chosen["gate"]["enabled"] = enforce_gate
        chosen["deploy"]["strategy"] = strategy
        steps.validate(run, Config.model_validate(chosen), messages.spoken_progress(), retrain=retrain)
        found = run.read("validate")
        execution.describe(log, run, run.log.name, first=found["first"], last=found["last"])
        execution.log_metrics(metrics, found | found["events"])


@component
def features(log: Input[Dataset], dataset: Output[Dataset], metrics: Output[Metrics]) -> None:
    """Compute each request's features from what was known before it."""
    from afterclick.components import execution

    with execution.step("features", log) as run:
        execution.log_metrics(metrics, execution.compute("features", run))
        execution.describe(dataset, run, "dataset")


@component
def train(dataset: Input[Dataset], model: Output[Model], metrics: Output[Metrics]) -> None:
    """Train with Ray Train. A retry resumes from the last checkpoint."""
    from afterclick.components import execution

    with execution.step("train", dataset) as run:
        trained = execution.compute("train", run)
        labels = [each.recipe.model_settings().title for each in run.challengers]
        execution.describe(model, run, "model", framework="PyTorch", label=", ".join(labels))
        execution.log_metrics(metrics, trained)


@component
def evaluate(model: Input[Model], evaluation: Output[Artifact], metrics: Output[Metrics]) -> None:
    """Score each new model and the live one that it would replace on the same test requests."""
    from afterclick.components import execution

    with execution.step("evaluate", model) as run:
        found = execution.compute("evaluate", run)
        execution.describe(evaluation, run, "evaluation")
        execution.log_metrics(metrics, found["evaluation"]["test"] if found else {})


@component
def gate(evaluation: Input[Artifact], report: Output[HTML], metrics: Output[Metrics]) -> bool:
    """Decide whether each model may go live, and write its report."""
    from pathlib import Path

    from afterclick.components import execution, steps

    with execution.step("gate", evaluation) as run:
        passed = steps.gate(run)
        Path(report.path).write_bytes(b"".join(each.report.read_bytes() for each in run.challengers))
        execution.log_metrics(metrics, {"passed": passed})
    return passed


@component
def materialize(dataset: Input[Dataset], metrics: Output[Metrics]) -> None:
    """If a model is about to go live, put the histories, the aggregates and the catalogue online."""
    from afterclick.components import execution, messages, steps

    with execution.step("materialize", dataset) as run:
        execution.log_metrics(metrics, steps.materialize(run, messages.spoken_progress()))


@component
def deploy(model: Input[Model], wait_seconds: int, needs_server: bool) -> str:
    """End as live, queued or skipped. Live means that every replica has loaded the model."""
    from afterclick.components import execution, steps

    with execution.step("deploy", model) as run:
        return steps.deploy(run, wait_seconds=wait_seconds, needs_server=needs_server)

"""The pipeline. A laptop and a cluster run this same graph, and differ in how they equip its tasks."""

from collections.abc import Callable
from typing import Any

from kfp import dsl

from afterclick.components import definitions as component
from afterclick.config.root import Config
from afterclick.internals.kfp_local import safe_from_replacement

NAME = "afterclick"
WAIT_SECONDS = 300


def build_pipeline(
    config: Config, equip: Callable[[dsl.PipelineTask], None], *, needs_server: bool, retrain: bool = False
) -> Any:
    """The config supplies the default of each parameter."""
    text = safe_from_replacement(config.model_dump_json())

    def pipeline(
        epochs: int = config.train.epochs,
        workers: int = config.train.workers,
        enforce_gate: bool = config.gate.enabled,
        strategy: str = config.deploy.strategy,
        retrain: bool = retrain,
        wait_seconds: int = WAIT_SECONDS,
        config: str = text,
    ) -> None:
        validate = component.validate(
            config=config,
            epochs=epochs,
            workers=workers,
            enforce_gate=enforce_gate,
            strategy=strategy,
            retrain=retrain,
        )
        features = component.features(log=validate.outputs["log"])
        train = component.train(dataset=features.outputs["dataset"])
        evaluate = component.evaluate(model=train.outputs["model"])
        gate = component.gate(evaluation=evaluate.outputs["evaluation"])
        with dsl.If(gate.outputs["Output"] == True, name="passed"):  # noqa: E712 (this builds a condition)
            materialize = component.materialize(dataset=features.outputs["dataset"])
            deploy = component.deploy(
                model=train.outputs["model"], wait_seconds=wait_seconds, needs_server=needs_server
            ).after(materialize)

        for task in (validate, features, train, evaluate, gate, materialize, deploy):
            # Kubeflow caches on inputs, but each step reads live state or a folder that only this run has.
            task.set_caching_options(False)
            equip(task)

    return dsl.pipeline(pipeline, name=NAME, description="From an event log to a deployed ranking model.")

"""Run the pipeline on this machine, with kfp.local."""

import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import psutil
from kfp import dsl, local
from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer
from rich.console import Console

from afterclick.clock import wall_clock
from afterclick.components.run import KEPT_RUNS, Challenger, Run, timestamp
from afterclick.config.root import Config
from afterclick.errors import AfterclickError, InputError
from afterclick.evaluation.results import Lists, Metrics, Sales
from afterclick.internals.kfp_local import quoted_interpreter
from afterclick.objective.config import Objective
from afterclick.pipelines.dag import build_pipeline
from afterclick.pipelines.watcher import Watcher, progress_bar
from afterclick.settings import Settings

_SECONDS_TO_STOP = 5


class ModelResult(BaseModel):
    version: str
    model: str
    passed: bool  # the gate
    promoted: bool  # it now serves users, as champion or in an experiment or holdout
    status: str  # live, queued, skipped or refused
    reason: str
    test: Metrics
    lists: Lists | None
    objective: Objective
    sales: Sales | None
    predictions: str
    report: str


class RunResult(BaseModel):
    status: str  # of the first model, which is the config's in a run and the champion's in a retrain
    reason: str
    models: list[ModelResult]
    notes: list[str]  # on what the run did with the data, and on live models that it left as they are
    log: str
    seconds: dict[str, float]

    @model_serializer(mode="wrap")
    def _with_first_model(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        result = serialize(self)
        return {**next(iter(result["models"]), {}), **result}


def run_pipeline(config: Config, settings: Settings, console: Console, *, retrain: bool = False) -> RunResult:
    """Show progress on `console`, and send everything else that the steps print to a log file."""
    with tempfile.TemporaryDirectory(prefix="afterclick-") as scratch:
        # SPT_NOENV keeps Ray's processes from writing their titles over the environment that we know them by.
        variables = settings.environment() | {"TMPDIR": scratch, "SPT_NOENV": "1"}

        def equip(task: dsl.PipelineTask) -> None:
            for name, value in variables.items():
                task.set_env_variable(name, value)

        pipeline = build_pipeline(config, equip, needs_server=False, retrain=retrain)
        try:
            return execute(pipeline, settings, console, Path(scratch))
        except OSError as error:
            raise AfterclickError(f"The run cannot write its files: {error}") from error


def execute(pipeline: Callable[[], Any], settings: Settings, console: Console, scratch: Path) -> RunResult:
    local.init(
        local.SubprocessRunner(use_venv=False),
        pipeline_root=str(scratch),
        workspace_root=str(scratch / "workspace"),
        raise_on_error=False,
    )
    log = _new_log_file(settings)
    with log.open("wb", buffering=0) as stream, progress_bar(console) as bar:
        watcher = Watcher(stream, bar)
        try:
            with (
                _stopping_steps_on_signal(watcher, scratch),
                redirect_stdout(watcher),
                warnings.catch_warnings(action="ignore"),  # that images and resources mean nothing here
                quoted_interpreter(),
            ):
                pipeline()
            if watcher.run is None or not Run(settings, watcher.run).has("outcome"):
                raise _failure(watcher, log)
        except BaseException:
            _kill_step_processes(scratch)
            if watcher.run:
                with suppress(OSError):
                    failed = Run(settings, watcher.run)
                    # A version that the gate has recorded needs its features, if it is promoted.
                    failed.delete_working_files(keep_dataset=failed.has("version"))
            raise
    return _result(Run(settings, watcher.run), log, watcher.seconds)


def _new_log_file(settings: Settings) -> Path:
    folder = settings.home / "logs"
    folder.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob("run-*.log"))[:-KEPT_RUNS]:
        old.unlink(missing_ok=True)
    return folder / f"run-{timestamp(wall_clock())}.log"


def _failure(watcher: Watcher, log: Path) -> AfterclickError:
    if watcher.failure and watcher.failure["exit_status"] == InputError.exit_status:
        return InputError(watcher.failure["message"])
    cause = watcher.failure["message"] if watcher.failure else "Its process was killed, perhaps for memory."
    return AfterclickError(f"The {watcher.step or 'first'} step failed. {cause}\nIts output is in {log}")


def _result(run: Run, log: Path, seconds: dict[str, float]) -> RunResult:
    outcome = run.read("outcome")
    outcome["models"] = [
        _model_result(*pair) for pair in zip(run.challengers, outcome["models"], strict=True)
    ]
    notes = [*run.read("validate")["notes"], *run.plan.notes]
    return RunResult(notes=notes, log=str(log), seconds=seconds, **outcome)


def _model_result(challenger: Challenger, outcome: dict[str, str]) -> ModelResult:
    evaluation = challenger.read("evaluate")["evaluation"]
    return ModelResult(
        version=challenger.version,
        model=evaluation["label"],
        passed=outcome["status"] != "refused",
        promoted=outcome["status"] == "live",
        test=evaluation["test"],
        lists=evaluation.get("lists"),
        objective=challenger.recipe.objective,
        sales=evaluation.get("sales"),
        predictions=evaluation["predictions"],
        report=challenger.report.url,
        **outcome,
    )


@contextmanager
def _stopping_steps_on_signal(watcher: Watcher, scratch: Path) -> Iterator[None]:
    """kfp.local would wait for the running step, so the handler has to end it before it raises."""

    def stop(number: int, _: object) -> None:
        if watcher.process:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                watcher.process.terminate()
                watcher.process.wait(_SECONDS_TO_STOP)
        _kill_step_processes(scratch)
        sys.exit(128 + number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _kill_step_processes(scratch: Path) -> None:
    """What a dead step started is no longer our descendant, but still has this run's own TMPDIR."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR") == str(scratch):
                process.kill()

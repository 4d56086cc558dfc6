"""What surrounds every step: where it runs, and how it reports its result or its failure.

`python -m afterclick.components.execution STEP RUN` is the form in which a step becomes a Ray job.
"""

import atexit
import gc
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from afterclick.components import steps
from afterclick.components.messages import say, spoken_progress
from afterclick.components.run import Run
from afterclick.errors import AfterclickError, InputError
from afterclick.runtime import keep_local
from afterclick.settings import Settings
from afterclick.startup import collect_garbage_less_often


@contextmanager
def step(name: str, after: Any = None) -> Iterator[Run]:
    """The body of a component. Yields the run that the artifact `after` belongs to, or else a new one."""
    settings = Settings.from_environment()
    run = Run.new(settings) if after is None else Run(settings, after.metadata["run"])
    say("started", step=name, run=run.name, pid=os.getpid())
    with _as_a_step():
        yield run
    say("finished")


def compute(name: str, run: Run) -> dict[str, Any]:
    """Do one of the heavy steps: as a job if RAY_ADDRESS names a cluster's job server, else here.

    Returns its record of the run's first model, if there is one.
    """
    address = run.settings.ray_address or ""
    if address.startswith(("http://", "https://")):
        from afterclick.components.ray_jobs import run_job

        if run.folder.is_local:
            raise InputError(
                "RAY_ADDRESS names a job server, so AFTERCLICK_STORAGE_URL must be the cluster's."
            )
        run_job(address, shlex.join(["python", "-m", __name__, name, run.name]))
    else:
        steps.HEAVY[name](run, spoken_progress())
    return run.read(name) if run.challengers else {}


def describe(artifact: Any, run: Run, path: str, **facts: object) -> None:
    """Make a Kubeflow artifact stand for a folder of the run, which is too large to copy between steps."""
    artifact.metadata.update(run=run.name, path=f"runs/{run.name}/{path}", **facts)
    Path(artifact.path).write_text(artifact.metadata["path"])


def log_metrics(artifact: Any, figures: dict[str, Any]) -> None:
    for name, value in figures.items():
        if isinstance(value, int | float):
            artifact.log_metric(name, float(value))


@contextmanager
def _as_a_step() -> Iterator[None]:
    keep_local()
    collect_garbage_less_often()
    atexit.register(gc.freeze)  # or the collector would go through every library once more on exit
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinds, which stops Ray
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, AfterclickError):
            say("failed", message=str(error), exit_status=error.exit_status)
        else:
            say("failed", message=f"{type(error).__name__}: {error}", exit_status=1)
        sys.exit(1)


if __name__ == "__main__":
    with _as_a_step():
        steps.HEAVY[sys.argv[1]](Run(Settings.from_environment(), sys.argv[2]), spoken_progress())

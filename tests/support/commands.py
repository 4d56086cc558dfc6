"""The `afterclick` command as a real process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from afterclick.components.messages import heard_in
from afterclick.settings import Settings

AFTERCLICK = str(Path(sys.executable).with_name("afterclick"))


class RunningPipeline(subprocess.Popen[str]):
    """`afterclick run --json`, in a session of its own as a terminal's foreground job would be."""

    def __init__(self, config: Path, settings: Settings, overrides: Iterable[str]) -> None:
        self.logs = settings.home / "logs"
        self.older_logs = set(self.logs.glob("run-*.log"))
        super().__init__(
            [AFTERCLICK, "run", str(config), "--json", *(f"--set={override}" for override in overrides)],
            env=os.environ | settings.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def result(self) -> dict[str, Any]:
        output, self.messages = self.communicate()
        assert self.returncode == 0, self.messages
        return json.loads(output)

    def wait_for_step(self, name: str) -> psutil.Process:
        while self.poll() is None:
            for log in set(self.logs.glob("run-*.log")) - self.older_logs:
                for message in filter(None, map(heard_in, log.read_text().split("\n")[:-1])):
                    if message.get("step") == name:
                        return psutil.Process(message["pid"])
            time.sleep(0.1)
        raise AssertionError(f"The run ended before {name}: {self.communicate()}")

    def wait_for_process(self, prefix: str) -> None:
        while self.poll() is None:
            with suppress(psutil.Error):
                if any(process.name().startswith(prefix) for process in self.family()):
                    return
            time.sleep(0.1)
        raise AssertionError(f"The run ended before {prefix} started: {self.communicate()}")

    def family(self) -> list[psutil.Process]:
        return psutil.Process(self.pid).children(recursive=True)


@contextmanager
def running_pipeline(
    config: Path, settings: Settings, overrides: Iterable[str] = ()
) -> Iterator[RunningPipeline]:
    with RunningPipeline(config, settings, overrides) as pipeline:
        try:
            yield pipeline
        finally:
            pipeline.terminate()

"""Turn the output of a local run into a progress display and a log file."""

import io
import time
from contextlib import suppress
from typing import Any, BinaryIO

import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from afterclick.components.messages import heard_in


def progress_bar(console: Console) -> Progress:
    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description:<12}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[what]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_terminal,
    )


class Watcher(io.TextIOBase):
    """Stands in for standard output, where kfp.local prints all that the steps print."""

    def __init__(self, log: BinaryIO, bar: Progress) -> None:
        self.run: str | None = None
        self.step: str | None = None
        self.process: psutil.Process | None = None
        self.failure: dict[str, Any] | None = None
        self.seconds: dict[str, float] = {}
        self._log = log
        self._bar = bar
        self._task = bar.add_task("starting", total=None, what="")
        self._unfinished_line = ""
        self._last_step_ended = time.monotonic()

    def write(self, text: str) -> int:
        *lines, self._unfinished_line = (self._unfinished_line + text).split("\n")
        for line in lines:
            with suppress(OSError):  # on a full disk, the step's own error must still get through
                self._log.write(f"{line}\n".encode(errors="replace"))
            if message := heard_in(line):
                self._hear(message)
        return len(text)

    def _hear(self, message: dict[str, Any]) -> None:
        match message["kind"]:
            case "started":
                self.run, self.step = message["run"], message["step"]
                with suppress(psutil.NoSuchProcess):
                    self.process = psutil.Process(message["pid"])
                self._bar.remove_task(self._task)
                self._task = self._bar.add_task(message["step"], total=None, what="")
            case "progress":
                self._bar.update(
                    self._task, completed=message["done"], total=message["total"], what=message["what"]
                )
            case "finished":
                now = time.monotonic()
                self.seconds[str(self.step)] = seconds = round(now - self._last_step_ended, 1)
                self._last_step_ended = now
                self._bar.console.print(f"[green]✓[/] {self.step:<12} {seconds:6.1f} s", highlight=False)
            case "failed":
                self.failure = self.failure or message  # a Ray job's own error precedes its step's

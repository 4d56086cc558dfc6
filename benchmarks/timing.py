"""Measuring, and the rows of the table that results."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

AFTERCLICK = (sys.executable, "-m", "afterclick")
GIB = 2**30


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    peer: float | None = None
    target: str = ""

    def markdown(self) -> str:
        cells = [self.work, f"{_rounded(self.ours)} {self.unit}", "", "", self.target]
        if self.peer is not None:
            ratio = self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours
            cells[2:4] = f"{_rounded(self.peer)} {self.unit}", f"{ratio:.1f}×"
        return f"| {' | '.join(cells)} |"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_milliseconds(work: Callable[[int], object], cases: int) -> float:
    """Each case is timed once, so none profits from a cache that a shopper would miss. A fifth warm up."""
    times = [seconds(lambda case=case: work(case)) for case in range(cases)]  # type: ignore[misc]
    return 1000 * statistics.median(times[cases // 5 :])


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: str


def run_watched(command: Sequence[object]) -> Finished:
    """Run a command, sampling the memory of it and all that it starts, with shared pages counted once."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=1)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, _tree_memory(process.pid))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Finished(time.perf_counter() - started, peak, output)


def _tree_memory(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total

"""Whole commands, and the pipeline at two sizes."""

import statistics
import subprocess
from collections.abc import Iterator

from benchmarks.shops import Deployed
from benchmarks.timing import AFTERCLICK, GIB, Row, seconds


def small_commands(shop: Deployed) -> Iterator[Row]:
    def took(*arguments: object, times: int = 1) -> float:
        command = [*AFTERCLICK, *map(str, arguments)]
        runs = (
            seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(times)
        )
        return statistics.median(runs)

    home = ("--home", shop.settings.home)
    yield Row("`afterclick --help`", "s", took("--help", times=5), target="0.5 s")
    yield Row("`afterclick status`", "s", took("status", *home, times=5), target="1 s")
    for command in ("validate", "diagnose"):
        yield Row(f"`afterclick {command}`, {shop.size} shop", "s", took(command, shop.config, *home))
    yield Row(
        "`afterclick compile`", "s", took("compile", shop.config, "-o", shop.folder / "pipeline.yaml", *home)
    )


def pipeline(shop: Deployed) -> Iterator[Row]:
    yield Row(f"`afterclick run`, {shop.size} shop", "s", shop.run["wall"])
    for step, took in shop.run["seconds"].items():
        yield Row(f"… {step}", "s", took)
    yield Row("… peak memory", "GiB", shop.run["peak_bytes"] / GIB)

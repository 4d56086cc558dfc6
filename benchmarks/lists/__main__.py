"""The quality of whole-catalogue lists, beside baselines, as Markdown tables."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from afterclick.deployment.store import open_deployments
from afterclick.runtime import keep_local
from afterclick.serving.process import background_server
from afterclick.settings import Settings
from benchmarks.lists import click_baselines, order_baselines
from benchmarks.lists.cases import Figures, Task
from benchmarks.lists.gru_baseline import gru
from benchmarks.lists.next_click import NextClick
from benchmarks.lists.orders import RestOfOrder
from benchmarks.lists.systems import Frozen, Served
from benchmarks.timing import AFTERCLICK, GIB, run_watched

_PARTS = ("counts", "gru", "frozen", "served")
Test = NextClick | RestOfOrder


class Result(NamedTuple):
    system: str
    figures: Figures
    training: str  # what it cost


def baselines(task: Task, test: Test, parts: list[str]) -> Iterator[Result]:
    if task.is_orders:
        groups = order_baselines.orders_of(task)
        builders = {
            "Bestsellers": order_baselines.bestsellers,
            "Co-purchase": order_baselines.copurchase,
            "Hybrid": partial(order_baselines.hybrid, items=task.items),
        }
    else:
        groups = click_baselines.visits_of(task)
        builders = {
            "Bestsellers": click_baselines.bestsellers,
            "Co-visitation": click_baselines.covisitation,
            "Session kNN": click_baselines.session_knn,
            "GRU": gru,
        }
    for name, build in builders.items():
        if ("gru" if build is gru else "counts") in parts:
            started = time.perf_counter()
            recommend, seconds = groups.recommender(build(groups)), time.perf_counter() - started
            yield Result(name, test.measure(recommend), f"{seconds:.0f} s")


def ours(task: Task, test: Test, options: argparse.Namespace) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="afterclick-lists-") as folder:
        settings, cost = Settings.from_environment(Path(folder, "home")), ""
        if options.home:
            shutil.copytree(options.home, settings.home)
        else:
            overrides = [part for override in options.set for part in ("--set", override)]
            run = run_watched([*AFTERCLICK, "run", task.config, "--home", settings.home, *overrides])
            print(run.output, end="", file=sys.stderr)
            cost = f"{run.seconds:.0f} s, {run.peak_bytes / GIB:.1f} GiB"
        if open_deployments(settings).state().champion is None:
            sys.exit("No model is live. To measure one that the gate refuses, add --set gate.enabled=false.")

        name = " ".join(["afterclick", *(f"`{override}`" for override in options.set)])
        if "frozen" in options.only:
            frozen = Frozen(settings, test.user_ids)
            yield Result(f"{name}, frozen aggregates", test.measure(frozen.recommend, frozen.observe), cost)
        if "served" in options.only:
            with background_server(settings) as server, server.client() as client:
                served = Served(client)
                yield Result(f"{name}, served", test.measure(served.recommend, served.observe), cost)


def print_tables(options: argparse.Namespace) -> None:
    columns: tuple[str, ...] = ()
    for folder in options.folders:
        task = Task(folder.resolve())
        test = RestOfOrder(task) if task.is_orders else NextClick(task)
        if columns != test.columns:
            columns = test.columns
            print(f"\n| Task | System | {' | '.join(columns)} | Training |")
            print(f"|---|---|{'--:|' * (len(columns) + 1)}")
        parts = [baselines(task, test, options.only)]
        if {"frozen", "served"} & set(options.only):
            parts.append(ours(task, test, options))
        for system, figures, training in (result for part in parts for result in part):
            cells = [task.folder.name, system, *map(_cell, figures.values()), training]
            print(f"| {' | '.join(cells)} |", flush=True)


def _cell(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:,}" if isinstance(figure, int) else f"{figure:.4f}".removeprefix("0")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lists", description=__doc__)
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="has afterclick.yaml, events.parquet and a later test.parquet; for orders, items.parquet too",
    )
    parser.add_argument(
        "--only", nargs="+", choices=_PARTS, default=_PARTS, help="counts is every baseline but the GRU"
    )
    model = parser.add_mutually_exclusive_group()
    model.add_argument("--home", type=Path, help="one that has trained on the folder; a copy of it is used")
    model.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for `afterclick run`")
    options = parser.parse_args()
    if options.home and (len(options.folders) > 1 or not options.home.is_dir()):
        parser.error("--home must be a folder, and goes with one FOLDER")
    for folder in options.folders:
        if not (folder / "test.parquet").exists():
            parser.error(f"{folder} has no test.parquet")

    # The test's events must not reach the stores of whoever runs this.
    for name in [name for name in os.environ if name.startswith(("AFTERCLICK_", "RAY_ADDRESS"))]:
        del os.environ[name]
    keep_local()
    try:
        print_tables(options)
    except subprocess.CalledProcessError as error:
        sys.exit(f"`afterclick run` ended with status {error.returncode}.")


if __name__ == "__main__":
    main()

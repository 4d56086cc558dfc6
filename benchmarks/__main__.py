"""afterclick and its peer, side by side, as a Markdown table. Run it on an idle machine."""

import argparse
import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch

from afterclick.runtime import keep_local
from benchmarks import commands, large_log, lookups, over_http, scoring, tasks, training
from benchmarks.shops import SIZES, Deployed
from benchmarks.timing import Row

_ON_SHOPS = {
    "scoring": scoring.against_peer,
    "models": scoring.other_cases,
    "lookups": lookups.hard_lookups,
    "training": training.on_shop,
    "http": over_http.against_peer,
    "commands": commands.small_commands,
    "log": large_log.commands_and_pages,
    "pipeline": commands.pipeline,
}
_ON_TASKS = {"features": tasks.features, "training": training.on_task, "run": tasks.whole_run}


def rows(options: argparse.Namespace) -> Iterator[Row]:
    shop = cache(lambda size: Deployed(size, options.work.absolute()))
    torch.set_num_threads(1)
    for name in options.only:
        if name in _ON_SHOPS:
            for size in options.shops:
                yield from _ON_SHOPS[name](shop(size))
        if name in _ON_TASKS and options.yardstick:
            for task in options.tasks:
                yield from _ON_TASKS[name](task, options.yardstick)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    everything = list(_ON_SHOPS | _ON_TASKS)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--shops", nargs="+", choices=SIZES, default=["small", "large"])
    parser.add_argument(
        "--work", type=Path, default=Path(".afterclick/benchmarks"), help="keeps trained shops"
    )
    parser.add_argument("--tasks", nargs="+", type=Path, default=[], help="folders with an afterclick.yaml")
    parser.add_argument("--yardstick", type=Path, help="the peer on those tasks; see tasks.py")
    options = parser.parse_args()
    keep_local()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    print("| Work | afterclick | Peer | Ratio | Target |\n|---|--:|--:|--:|---|")
    for row in rows(options):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()

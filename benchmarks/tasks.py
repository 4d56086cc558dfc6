"""Real logs, against a yardstick script that a team might write instead.

The script takes a task's folder. It has `load(folder)`, whose first result is the events, and
`replay(events, category_by_item, price_by_item)`, which walks them once to build count features.
"""

import json
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from afterclick.config.load import load_config
from afterclick.data.prepare import temporary_log
from afterclick.features.offline.build import build_dataset
from afterclick.inference.precompile import compile_kernels
from benchmarks.timing import AFTERCLICK, GIB, Row, run_watched, seconds

_ROUNDS = 3


def features(task: Path, yardstick: Path) -> Iterator[Row]:
    script, config = runpy.run_path(str(yardstick)), load_config(task / "afterclick.yaml")
    events = script["load"](task)[0]
    compile_kernels()
    rounds = []
    with temporary_log(config) as (log, scratch):
        items = log.items().to_pandas().set_index("item_id")
        category, price = (items[column].dropna().to_dict() for column in ("category", "price"))
        for number in range(_ROUNDS):
            started = time.process_time()
            wall = seconds(partial(build_dataset, log, config.features.spec(), scratch / f"round-{number}"))
            processor = time.process_time() - started
            rounds.append((wall, processor, seconds(partial(script["replay"], events, category, price))))
    ours, by_processor, theirs = (len(events) / statistics.median(each) for each in zip(*rounds, strict=True))
    yield Row(f"Build features, {task.name}", "events/s", ours, theirs, "4×")
    yield Row("… a second of processor time", "events/s", by_processor, theirs)


def whole_run(task: Path, yardstick: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        ours = run_watched([*AFTERCLICK, "run", task / "afterclick.yaml", "--home", home, "--json"])
    theirs = run_watched([sys.executable, yardstick, task])
    auc = json.loads(ours.output)["test"]["auc"]
    yield Row(f"`afterclick run`, {task.name} (AUC {auc:.4f})", "s", ours.seconds, theirs.seconds, "1×")
    yield Row("… peak memory", "GiB", ours.peak_bytes / GIB)

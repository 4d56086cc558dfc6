"""Simulated shops, each taken from file to deployed model by `afterclick run`, and requests for them."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from afterclick.clock import MINUTE
from afterclick.components.run import Run
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import HistoryEvent
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import Bundle, bundle_location, load_bundle
from afterclick.inference.warm import prepare
from afterclick.settings import Settings
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Shop
from benchmarks.timing import AFTERCLICK, run_watched

# The largest has Alimama's users and items, and a little over its 8.5 million impressions.
SIZES = {
    "small": (Shop(users=5_000, items=3_000, categories=20), 20_000),
    "tenth": (Shop(users=50_000, items=85_000, categories=300), 89_500),
    "large": (Shop(users=500_000, items=850_000, categories=3_000), 895_000),
}


@dataclass(frozen=True)
class Visit:
    user_id: str
    trigger_id: str
    candidates: list[str]


class Deployed:
    def __init__(self, size: str, work: Path) -> None:
        self.size, (self.shop, self._requests) = size, SIZES[size]
        self.folder = work / size
        self.config = self.folder / "log" / "afterclick.yaml"
        self.settings = Settings.from_environment(self.folder / "home")
        self._random = np.random.default_rng(0)
        record = self.folder / "run.json"
        if not record.exists():
            record.write_text(json.dumps(self._run()))
        self.run: dict[str, Any] = json.loads(record.read_text())

    def _run(self) -> dict[str, Any]:
        shutil.rmtree(self.folder, ignore_errors=True)
        write_log(self.shop, self.config.parent, requests=self._requests)
        finished = run_watched([*AFTERCLICK, "run", self.config, "--home", self.settings.home, "--json"])
        return {**json.loads(finished.output), "wall": finished.seconds, "peak_bytes": finished.peak_bytes}

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.open(Run.newest_first(self.settings)[0].challengers[0].dataset)

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.dataset.catalogue()

    @cached_property
    def aggregates(self) -> Aggregates:
        aggregates = self.dataset.aggregates()
        prepare(self.dataset.spec, self.catalogue, aggregates)  # as a replica does
        return aggregates

    @cached_property
    def bundle(self) -> Bundle:
        return load_bundle(bundle_location(self.settings, self.run["version"]))

    def popular_items(self, count: int) -> list[str]:
        """Distinct items in random order, drawn as often as the shop shows them."""
        urgency = self._random.exponential(size=self.shop.items) / self.shop.stock.exposure
        return [f"i{item}" for item in self._random.permutation(np.argpartition(urgency, count)[:count])]

    def visit(self, user: int, candidates: int) -> Visit:
        trigger, *others = self.popular_items(candidates + 1)
        return Visit(f"u{user}", trigger, others)

    def busy_past(self, now: int, clicks: int = 20) -> list[HistoryEvent]:
        """A full history, which costs us the most. The peer pads every history to this length."""
        items = self.popular_items(5 * clicks)
        times = [now - (len(items) - i) * MINUTE for i in range(len(items))]
        events = [HistoryEvent("impression", item, at, at) for item, at in zip(items, times, strict=True)]
        return events + [shown._replace(kind="click", trigger_id=items[0]) for shown in events[::5]]

"""The passes over one partition of a log. Each takes only what it is given, so it may run on any machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from afterclick.data.log import Log
from afterclick.data.schema import PARTS
from afterclick.features.catalogue import Catalogue
from afterclick.features.crowd import Crowd
from afterclick.features.dataset import Layout, Shard
from afterclick.features.deltas import crowd_deltas
from afterclick.features.offline import OfflineFeatures
from afterclick.features.parallel import in_threads
from afterclick.features.requests import Tables, take_apart
from afterclick.features.reuse import Reuse, day_hashes
from afterclick.features.running import running_totals
from afterclick.features.sources import read_user_events, write_user_events
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.features.timeline import Runs, activity_of
from afterclick.storage import Location


@dataclass(frozen=True)
class PartitionJob:
    log: Log
    spec: FeatureSpec
    layout: Layout
    parts: tuple[str, ...]
    reuse: Reuse | None = None

    def prepare(self, partition: Location) -> tuple[int, list[tuple[int, int]]]:
        """Store its requests and its users' events. Returns its last instant and its hashes by day."""
        name, tables = _name(partition), take_apart(partition.read_parquet(), self.spec)
        (self.layout.scratch / "requests" / name).write_arrow(tables.requests)
        (self.layout.scratch / "candidates" / name).write_arrow(tables.candidates)
        write_user_events(self.layout.sources, name, tables.timeline)
        return int(tables.timeline["known_at"].to_numpy().max(initial=0)), day_hashes(tables, name)

    def count(self, partition: Location) -> None:
        """Store what its users add to the crowd counts."""
        timeline = read_user_events(self.layout.sources, _name(partition))
        runs = Runs.of(timeline)
        activity = activity_of(timeline, runs, Catalogue(self.log.items()), self.spec)
        answered, since = timeline["answered"].to_numpy(), self.reuse.until if self.reuse else None

        def store(addition: tuple[str, pa.Table]) -> None:
            view, deltas = addition
            (self.layout.scratch / view / _name(partition)).write_arrow(running_totals([deltas]))

        list(
            in_threads(store, crowd_deltas(activity, runs, answered, refresh=self.spec.refresh, since=since))
        )

    def compute(self, partition: Location) -> list[Shard]:
        """Store the features of its requests, one shard for each part."""
        name, catalogue = _name(partition), Catalogue(self.log.items())
        requests = (self.layout.scratch / "requests" / name).read_arrow()
        candidates = (self.layout.scratch / "candidates" / name).read_arrow()
        tables = Tables(requests, candidates, read_user_events(self.layout.sources, name))
        offline = OfflineFeatures(self.spec, catalogue, Crowd.load(self.layout.crowd_history), tables)
        splits = [self.log.summary.validation_from, self.log.summary.test_from]
        edges = [0, *np.searchsorted(requests["time"].to_numpy(), splits).tolist(), len(requests)]

        def computed() -> Iterator[tuple[str, pa.Table, Features]]:
            for part, (start, stop) in zip(PARTS, pairwise(edges), strict=True):
                if part in self.parts and start < stop:
                    pieces = self.reuse.features(name, catalogue, start, stop) if self.reuse else []
                    pieces.append(offline.span(start + sum(piece.requests for piece in pieces), stop))
                    shown = candidates[offline.offsets[start] : offline.offsets[stop]]
                    yield part, shown, Features.concatenate(pieces)

        def store(result: tuple[str, pa.Table, Features]) -> Shard:
            part, shown, features = result
            labels = {label: shown[label].to_numpy() for label in ("clicked", "purchased")}
            ids = requests.select(["request_id", "user_id"]).take(shown["request"])
            shard = Shard(self.layout.shard(part, name), part, features.requests, len(shown))
            shard.save(replace(features, **labels), ids.append_column("item_id", shown["item_id"]))
            return shard

        return list(in_threads(store, computed()))


def _name(partition: Location) -> str:
    return partition.name.removesuffix(".parquet")

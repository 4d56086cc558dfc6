"""The passes over one partition of a log. Each takes only what it is given, so it may run on any machine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from afterclick.data.log import Log
from afterclick.data.schema import ALL_SPLITS, SET_ASIDE
from afterclick.features.aggregates.count_table import CountTable
from afterclick.features.aggregates.deltas import aggregate_deltas
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.merge import count_table
from afterclick.features.aggregates.running_totals import running_totals
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.timeline import Timeline
from afterclick.features.item_files import open_catalogue
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.offline.batch import OfflineFeatures
from afterclick.features.offline.dataset import Layout, Shard
from afterclick.features.offline.logins import as_logged_in
from afterclick.features.offline.parallel import at_once
from afterclick.features.offline.requests import keeping, take_apart
from afterclick.features.offline.sales import sales_of
from afterclick.features.offline.sources import read_user_events, write_user_clicks, write_user_events
from afterclick.features.offline.targets import targets_of
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.storage import Location


@dataclass(frozen=True)
class PartitionJob:
    log: Log
    spec: FeatureSpec
    layout: Layout
    splits: tuple[str, ...]

    def prepare(self, partition: Location) -> int:
        """Store its requests and its users' events. Returns its last instant."""
        name, events = _name(partition), partition.read_parquet()
        tables = take_apart(events, self.spec)
        tasks = (
            lambda: write_user_events(self.layout.sources, name, tables.histories.drop_columns("counted_at")),
            lambda: write_user_clicks(self.layout.sources, name, tables.histories),
            lambda: self._scratch("counting", name).write_arrow(
                tables.timeline.select(["counted_at", "is_attributed"])
            ),
            lambda: (self.layout.targets / f"{name}.parquet").write_parquet(
                as_logged_in(targets_of(events, self.spec), tables.timeline, tables.logins)
            ),
            lambda: (self.layout.sales / f"{name}.parquet").write_parquet(sales_of(events)),
            lambda: self._scratch("requests", name).write_arrow(tables.requests),
            lambda: self._scratch("candidates", name).write_arrow(tables.candidates),
        )
        list(at_once(tasks))
        if len(tables.logins):
            (self.layout.logins / f"{name}.parquet").write_parquet(tables.logins)
            (self.layout.parts / f"{name}.parquet").write_parquet(tables.parts)
            Timeline.of(tables.timeline).save(self._scratch("visitors", name))
        return int(tables.timeline["known_at"].to_numpy().max(initial=0))

    def count(self, partition: Location) -> None:
        """Store what its users add to the aggregates, and their timeline."""
        name = _name(partition)
        timeline = Timeline.of(read_user_events(self.layout.sources, name))
        by_visitor = self._scratch("visitors", name)  # without logins, the same
        visitors = Timeline.load(by_visitor) if by_visitor.exists() else timeline
        events = CountedEvents.of(visitors, self._scratch("counting", name).read_arrow())
        counted, is_new = CountedEvents.empty().admitting(events)

        def store(view: str, deltas: pa.Table) -> None:
            with self._scratch(view, name).writing() as stream:
                write_arrays(stream, count_table(running_totals(deltas))._asdict(), {})

        def tasks() -> Iterator[Callable[[], None]]:
            yield partial(timeline.save, self._scratch("timeline", name))
            yield partial(counted.save, self.layout.ledger / name)
            for view, deltas in aggregate_deltas(counted, is_new, self._catalogue, self.spec):
                yield partial(store, view, deltas)

        list(at_once(tasks()))

    def compute(self, partition: Location) -> list[Shard]:
        """Store the features of its requests, one shard for each split."""
        name, summary = _name(partition), self.log.summary
        requests, candidates = (
            self._scratch(table, name).read_arrow() for table in ("requests", "candidates")
        )
        is_set_aside = candidates["set_aside"].to_numpy()
        examples = keeping(requests, candidates, ~is_set_aside)
        edges = np.searchsorted(examples[0]["split"].to_numpy(), range(len(ALL_SPLITS) + 1)).tolist()
        spans = dict(zip(ALL_SPLITS, pairwise(edges), strict=True))
        shards = self._store(name, *examples, {split: spans[split] for split in self.splits})

        time, is_sampled = (requests[column].to_numpy() for column in ("time", "is_sampled"))
        is_tested = (time >= summary.test_from) & (is_sampled == summary.sampled)
        to_predict = is_set_aside & is_tested[candidates["request"].to_numpy()]
        if "test" in self.splits and to_predict.any():
            others = keeping(requests, candidates, to_predict)
            shards += self._store(name, *others, {SET_ASIDE: (0, len(others[0]))})
        return shards

    def _store(
        self, name: str, requests: pa.Table, candidates: pa.Table, spans: dict[str, tuple[int, int]]
    ) -> list[Shard]:
        """`spans` gives each split's requests."""
        aggregates, timeline = (
            Aggregates.load(self.layout.aggregate_history),
            Timeline.load(self._scratch("timeline", name)),
        )
        offline = OfflineFeatures(self.spec, self._catalogue, aggregates, timeline, requests, candidates)

        def store(split: str, shown: pa.Table, features: Features) -> Shard:
            labels = {label: shown[label].to_numpy() for label in ("clicked", "purchased")}
            ids = requests.select(["request_id", "user_id"]).take(shown["request"])
            shard = Shard(self.layout.shard(split, name), split, features.requests, len(shown))
            shard.save(replace(features, **labels), ids.append_column("item_id", shown["item_id"]))
            return shard

        def tasks() -> Iterator[Callable[[], Shard]]:
            for split, (start, stop) in spans.items():
                if start < stop:
                    shown = candidates[offline.offsets[start] : offline.offsets[stop]]
                    yield partial(store, split, shown, offline.span(start, stop))

        return list(at_once(tasks()))

    @cached_property
    def _catalogue(self) -> Catalogue:
        """Indexed once in each process, not for each partition."""
        return open_catalogue(self.log.location)

    def _scratch(self, table: str, name: str) -> Location:
        return self.layout.scratch / table / name


def load_counts(file: Location) -> CountTable:
    """One view's counts, as `count` stored them."""
    return CountTable(**read_arrays(file.read_buffer())[0])


def _name(partition: Location) -> str:
    return partition.name.removesuffix(".parquet")

"""Build a data set of point-in-time features from a validated log."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from afterclick.data.log import Log
from afterclick.data.schema import PARTS
from afterclick.feature_repo.layout import CROWD_VIEWS
from afterclick.features.counts import count_table, running_totals
from afterclick.features.crowd import Crowd
from afterclick.features.dataset import Dataset, Layout, Shard
from afterclick.features.partition import PartitionJob
from afterclick.features.sources import read_crowd_view, write_crowd_view
from afterclick.features.spec import FeatureSpec
from afterclick.progress import Progress, silent
from afterclick.storage import Location

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def build_dataset(
    log: Log,
    spec: FeatureSpec,
    out: Location,
    *,
    parts: Sequence[str] = PARTS,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Dataset:
    """`mapper` applies a function to each partition, here or on a cluster."""
    layout, partitions = Layout(out), log.partitions()
    job = PartitionJob(log, spec, layout, tuple(parts))

    until = log.summary.received_before or 0
    for done, last in enumerate(mapper(job.count, partitions), 1):
        until = max(until, last + 1) if log.summary.received_before is None else until
        progress("Counting events", done, len(partitions))
    _merge_crowd(layout, until, progress).save(layout.crowd_history)

    shards: list[Shard] = []
    for done, computed in enumerate(mapper(job.compute, partitions), 1):
        shards += computed
        progress("Computing features", done, len(partitions))

    layout.scratch.delete()
    layout.items.write_parquet(log.items())
    layout.users.write_parquet(log.users())
    dataset = Dataset(out, spec, log.summary, tuple(sorted(shards, key=lambda shard: shard.location.url)))
    dataset.save()
    return dataset


def _merge_crowd(layout: Layout, until: int, progress: Progress) -> Crowd:
    tables = {}
    for done, view in enumerate(CROWD_VIEWS, 1):
        deltas = pa.concat_tables(file.read_arrow() for file in (layout.scratch / view.name).children())
        write_crowd_view(layout.sources, view.name, running_totals(deltas))
        tables[view.name] = count_table(read_crowd_view(layout.sources, view.name))
        progress("Merging counts", done, len(CROWD_VIEWS))
    return Crowd(tables, until)

"""Build a data set of point-in-time features from a validated log."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from afterclick.data.log import Log
from afterclick.data.schema import ALL_SPLITS
from afterclick.features.aggregates.merge import added, count_table, rows_of
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, AggregateView
from afterclick.features.offline.dataset import Dataset, Layout
from afterclick.features.offline.parallel import Mapper, at_once
from afterclick.features.offline.partition import PartitionJob, load_counts
from afterclick.features.offline.sources import read_aggregate_view, write_aggregate_view
from afterclick.features.spec import FeatureSpec
from afterclick.progress import Progress, silent
from afterclick.storage import Location

Result = TypeVar("Result")

_VIEWS_AT_ONCE = 2  # each is merged whole in memory


def build_dataset(
    log: Log,
    spec: FeatureSpec,
    out: Location,
    *,
    splits: Sequence[str] = ALL_SPLITS,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Dataset:
    """`mapper` applies a function to each partition, here or on a cluster."""
    layout, partitions = Layout(out), log.partitions()

    def each_partition(what: str, function: Callable[[Location], Result]) -> list[Result]:
        results = []
        for result in mapper(function, partitions):
            results.append(result)
            progress(what, len(results), len(partitions))
        return results

    job = PartitionJob(log, spec, layout, tuple(splits))
    lasts = each_partition("Finding triggers", job.prepare)
    each_partition("Counting events", job.count)
    until = log.summary.received_before or max(log.summary.last, *lasts) + 1
    _merge_counts(layout, until, progress).save(layout.aggregate_history)
    shards = sorted(chain(*each_partition("Computing features", job.compute)), key=lambda s: s.location.url)

    layout.scratch.delete()
    layout.items.write_parquet(log.items())
    layout.users.write_parquet(log.users())
    dataset = Dataset(out, spec, log.summary, tuple(shards))
    dataset.save()
    return dataset


def _merge_counts(layout: Layout, until: int, progress: Progress) -> Aggregates:
    def write(view: AggregateView) -> AggregateView:
        partial_counts = [load_counts(file) for file in (layout.scratch / view.name).children()]
        total = added(partial_counts)
        write_aggregate_view(layout.sources, view, rows_of(total, view.columns))
        return view

    tables = {}
    for view in at_once((partial(write, view) for view in AGGREGATE_VIEWS), most=_VIEWS_AT_ONCE):
        # Feast's reads share one connection, so they stay on this thread.
        tables[view.name] = count_table(read_aggregate_view(layout.sources, view))
        progress("Merging counts", len(tables), len(AGGREGATE_VIEWS))
    return Aggregates(tables, until)

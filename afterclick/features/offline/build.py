"""Build a data set of point-in-time features from a validated log."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from afterclick.data.log import Log
from afterclick.data.schema import ALL_SPLITS
from afterclick.errors import InputError
from afterclick.features.aggregates.count_table import CountTable
from afterclick.features.aggregates.merge import added
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, AggregateView
from afterclick.features.external.values import has_value
from afterclick.features.item_files import copy_catalogue, open_catalogue
from afterclick.features.offline.dataset import Dataset, Layout
from afterclick.features.offline.parallel import Mapper, at_once
from afterclick.features.offline.partition import PartitionJob, load_counts
from afterclick.features.offline.sources import KeyIds, write_aggregate_view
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
    _merge_counts(log, spec, layout, until, progress).save(layout.aggregate_history)
    shards = sorted(chain(*each_partition("Computing features", job.compute)), key=lambda s: s.location.url)

    layout.scratch.delete()
    copy_catalogue(log.location, out)
    layout.users.write_parquet(log.users())
    dataset = Dataset(out, spec, log.summary, tuple(shards))
    _check_external_features(dataset)
    dataset.save()
    return dataset


def _merge_counts(log: Log, spec: FeatureSpec, layout: Layout, until: int, progress: Progress) -> Aggregates:
    ids = KeyIds(open_catalogue(log.location), spec)

    def merge(view: AggregateView) -> tuple[str, CountTable]:
        table = added([load_counts(file) for file in (layout.scratch / view.name).children()])
        write_aggregate_view(layout.sources, view, table, ids, spec)
        return view.name, table

    tables = {}
    for name, table in at_once((partial(merge, view) for view in AGGREGATE_VIEWS), most=_VIEWS_AT_ONCE):
        tables[name] = table
        progress("Merging counts", len(tables), len(AGGREGATE_VIEWS))
    return Aggregates(tables, until)


def _check_external_features(dataset: Dataset) -> None:
    empty, shards = {feature.name for feature in dataset.spec.feast_features}, dataset.shards("train")
    for shard in shards:
        if empty:
            empty -= has_value(shard.features(), dataset.spec)
    if shards and empty:
        raise InputError(
            f"Feast has no value of {', '.join(sorted(empty))} for any training request. Check that the "
            "view's keys are the log's ids, that its timestamps come before the requests, and that its ttl "
            "reaches them."
        )

"""How many of a data set's test clicks retrieval would have offered."""

from collections.abc import Sequence

import numpy as np

from afterclick.features.offline.dataset import Dataset, Shard
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.retrieval.graph import MAX_RETRIEVED, retrieve_rows

_REQUESTS, _INTERVALS = 300, 20


def recall_at(dataset: Dataset, sizes: Sequence[int] = (20, 200, MAX_RETRIEVED)) -> dict[int, float]:
    """The share of test clicks that retrieval finds among its first M items, in a sample of requests."""
    catalogue, aggregates = dataset.catalogue(), dataset.aggregate_history()
    places = []
    for request in _sample_of_clicked(dataset.shards("test"), dataset.spec):
        as_of, trigger = dataset.spec.counts_as_of(int(request.time[0])), int(request.trigger[0])
        retrieved = retrieve_rows(
            dataset.spec, catalogue, aggregates, as_of, trigger, request.history[0], max(sizes)
        )
        for row in request.items[request.clicked]:
            places.append(min(np.flatnonzero(retrieved == row), default=max(sizes)))
    return {size: float(np.mean(np.array(places) < size)) for size in sizes} if places else {}


def _sample_of_clicked(shards: Sequence[Shard], spec: FeatureSpec) -> list[Features]:
    """Requests that got a click, in time order.

    They are drawn from a sample of the refresh intervals, because retrieval ranks every item for each.
    """
    clicked = [np.empty((0, 3), np.int64)]
    for number, shard in enumerate(shards):
        features = shard.features()
        requests = np.flatnonzero(np.add.reduceat(features.clicked, features.offsets[:-1]))
        as_of = spec.counts_as_of(features.time[requests])
        clicked.append(np.column_stack([np.full(len(requests), number), requests, as_of]))
    shard_of, request_of, interval_of = np.concatenate(clicked).T

    random = np.random.default_rng(0)
    intervals, sizes = random.permutation(np.unique(interval_of, return_counts=True), axis=1)
    enough = max(_INTERVALS, np.searchsorted(np.cumsum(sizes), _REQUESTS) + 1)
    drawn = random.permutation(np.flatnonzero(np.isin(interval_of, intervals[:enough])))[:_REQUESTS]
    sample = []
    for number in np.unique(shard_of[drawn]):
        features = shards[number].features()
        sample += [features.take(request_of[[row]]) for row in drawn if shard_of[row] == number]
    return sorted(sample, key=lambda request: request.time[0])

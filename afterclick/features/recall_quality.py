"""How many of a data set's test clicks recall would have offered."""

from collections.abc import Sequence

import numpy as np

from afterclick.features.dataset import Dataset, Shard
from afterclick.features.recall import MAX_RECALL, recall_rows
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features

_REQUESTS, _INTERVALS = 300, 20


def recall_at(dataset: Dataset, sizes: Sequence[int] = (20, 200, MAX_RECALL)) -> dict[int, float]:
    """The share of test clicks that recall finds among its first M items, in a sample of requests."""
    catalogue, crowd = dataset.catalogue(), dataset.crowd_history()
    places = []
    for request in _sample_of_answered(dataset.shards("test"), dataset.spec):
        as_of, trigger = dataset.spec.counts_as_of(int(request.time[0])), int(request.trigger[0])
        recalled = recall_rows(dataset.spec, catalogue, crowd, as_of, trigger, request.history[0], max(sizes))
        for row in request.items[request.clicked]:
            places.append(min(np.flatnonzero(recalled == row), default=max(sizes)))
    return {size: float(np.mean(np.array(places) < size)) for size in sizes} if places else {}


def _sample_of_answered(shards: Sequence[Shard], spec: FeatureSpec) -> list[Features]:
    """Requests that got a click, in time order.

    They are drawn from a sample of the refresh intervals, because recall ranks every item for each of those.
    """
    answered = [np.empty((0, 3), np.int64)]
    for number, shard in enumerate(shards):
        features = shard.features()
        requests = np.flatnonzero(np.add.reduceat(features.clicked, features.offsets[:-1]))
        as_of = spec.counts_as_of(features.time[requests])
        answered.append(np.column_stack([np.full(len(requests), number), requests, as_of]))
    shard_of, request_of, interval_of = np.concatenate(answered).T

    random = np.random.default_rng(0)
    intervals, sizes = random.permutation(np.unique(interval_of, return_counts=True), axis=1)
    enough = max(_INTERVALS, np.searchsorted(np.cumsum(sizes), _REQUESTS) + 1)
    drawn = random.permutation(np.flatnonzero(np.isin(interval_of, intervals[:enough])))[:_REQUESTS]
    sample = []
    for number in np.unique(shard_of[drawn]):
        features = shards[number].features()
        sample += [features.take(request_of[[row]]) for row in drawn if shard_of[row] == number]
    return sorted(sample, key=lambda request: request.time[0])

"""Which requests each worker trains on at each step."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from afterclick.features.offline.dataset import Shard
from afterclick.features.table import Features
from afterclick.inference.ranker import Indices, chunks
from afterclick.training.config import TrainConfig
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup

_SORTED_STEPS = 16  # requests are sorted by shape within this many steps: more pads less, and mixes less
_MOST_PADDING = 4  # a half that padding would grow more than this is taken in several passes
_PASS_COST = 1000  # a pass takes as long to start as it takes over this many candidates or clicks


class Schedule:
    """Each epoch shows every impression once, and holds one shard in memory at a time.

    The steps follow from the shards' sizes alone. So all workers take equally many, however uneven the shards
    are, and training can resume at any step without reading what came before.
    """

    def __init__(
        self,
        shards: Sequence[Shard],
        config: TrainConfig,
        click_rate: float,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self._shards, self._config, self._group = shards, config, group
        kept = click_rate + (1 - click_rate) * config.negative_rate
        impressions = np.array([shard.impressions for shard in shards])
        self._shard_steps = np.ceil(impressions * kept / config.batch_size).astype(int)
        self.steps_per_epoch = -(-int(self._shard_steps.sum()) // group.size)
        self.total_steps = self.steps_per_epoch * config.epochs

    def steps(self, done: int = 0) -> Iterator[list[Features]]:
        """The passes of each remaining step. A worker that has run out of data gets steps with none."""
        for epoch in range(done // self.steps_per_epoch, self._config.epochs):
            skipped = max(0, done - epoch * self.steps_per_epoch)
            for shard, entries in groupby(self._share_of(epoch)[skipped:], key=lambda entry: entry[0]):
                if shard < 0:
                    yield from ([] for _ in entries)
                else:
                    yield from self._read(epoch, shard, [step for _, step in entries])

    def _share_of(self, epoch: int) -> list[list[int]]:
        """This worker's stretch of the epoch, as a shard (-1 for none) and a step within it."""
        order = np.random.default_rng([self._config.seed, epoch]).permutation(len(self._shards))
        counts = self._shard_steps[order]
        plan = np.full((self._group.size * self.steps_per_epoch, 2), -1)
        plan[: counts.sum(), 0] = np.repeat(order, counts)
        plan[: counts.sum(), 1] = np.concatenate([np.arange(count) for count in counts])
        share: list[list[int]] = np.split(plan, self._group.size)[self._group.rank].tolist()
        return share

    def _read(self, epoch: int, shard: int, steps: list[int]) -> Iterator[list[Features]]:
        # Workers that share a shard draw the same numbers, and so cut it in the same places.
        random = np.random.default_rng([self._config.seed, epoch, shard + 1])
        features = self._shards[shard].features()
        if self._config.negative_rate < 1:
            lucky = random.random(len(features.clicked)) < self._config.negative_rate
            if features.list_weights is not None:  # a list is a weighted sample already
                lucky |= features.list_weights > 0
            features = features.keep_candidates(lucky | features.clicked | features.purchased)
        lengths = np.diff(features.offsets)
        requests = _deal(lengths, features.shapes, self._shard_steps[shard], random)
        clicks = np.count_nonzero(features.history, axis=1)
        slots = _MOST_PADDING * self._config.batch_size // 2
        for step in steps:
            parts = _joined_if_cheaper(requests[step], lengths, clicks)
            yield [features.take(chunk) for part in parts for chunk in chunks(part, lengths, slots)]


def _joined_if_cheaper(halves: list[Indices], lengths: Indices, clicks: Indices) -> list[Indices]:
    """The halves as one, unless the padding that this adds would cost more than a second pass."""

    def slots(requests: Indices) -> int:
        return len(requests) * int(lengths[requests].max(initial=0) + clicks[requests].max(initial=0))

    whole = np.concatenate(halves)
    return [whole] if slots(whole) <= sum(map(slots, halves)) + _PASS_COST else halves


def _deal(lengths: Indices, shapes: Indices, steps: int, random: np.random.Generator) -> list[list[Indices]]:
    """Shuffle requests into steps of about equal impressions, each of two halves that need little padding.

    One half has small requests and the other large ones. Shape goes with click rate, so a step of just one
    shape would pull the model aside.
    """
    order = random.permutation(np.flatnonzero(lengths))

    def half_of(order: Indices) -> Indices:
        before: Indices = np.cumsum(lengths[order]) - lengths[order]
        return before * 2 * steps // max(1, int(lengths.sum()))

    pool = half_of(order) // (2 * _SORTED_STEPS)
    # Pools rise and fall in turn, so that a half which straddles two holds their alike ends.
    order = order[np.lexsort((np.where(pool % 2, -1, 1) * shapes[order], pool))]
    halves = np.split(order, np.searchsorted(half_of(order), np.arange(1, 2 * steps)))
    pools = (halves[first : first + 2 * _SORTED_STEPS] for first in range(0, 2 * steps, 2 * _SORTED_STEPS))
    dealt = [[sorted_[i], sorted_[-1 - i]] for sorted_ in pools for i in range(len(sorted_) // 2)]
    return [dealt[step] for step in random.permutation(steps)]

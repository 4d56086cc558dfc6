"""Train retrieval stage by stage, and store what it gives the ranker to learn from."""

from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import torch

from afterclick.data.schema import ALL_SPLITS
from afterclick.features.native.compiled import Array
from afterclick.features.offline.dataset import Dataset, Shard
from afterclick.progress import Progress
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.retriever import Retriever, score_columns
from afterclick.storage import Location
from afterclick.training.lists.sampling import ListSampler
from afterclick.training.lists.stages import Stage, stage_starts
from afterclick.training.lists.stored import EXAMPLES, HELD_BACK, RankerDataWriter
from afterclick.training.lists.targets import Targets
from afterclick.training.lists.thinning import LIST_LENGTH

_HELD_BACK_SHARE = 0.15  # the most lists of the validation split, and of the test, against training's
_SHARE_OF_IMPRESSIONS = 0.25  # the most that lists add to a log of real impressions
_LISTS_PER_SHARD = 15_000  # training holds one shard in memory
_END = np.iinfo(np.int64).max


class _Group(NamedTuple):
    """Some requests and some lists of one split, which are dealt evenly into the same shards."""

    name: str
    split: str
    requests: Shard | None
    is_example: Array  # for each of those
    lists: Array  # the examples that get one, all of one partition


def prepare_ranker_data(
    dataset: Dataset,
    config: RetrievalConfig,
    folder: Location,
    *,
    refit: bool,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> None:
    summary, catalogue, targets = dataset.summary, dataset.catalogue(), Targets.of(dataset)
    sampler, known_at = ListSampler(dataset, targets, seed), targets.examples.known_at
    is_real = {shard: shard.is_real() for shard in dataset.all_shards}
    lists = _choose_lists(dataset, config, known_at, sampler.usable(), is_real, seed)

    needed = [shard.features().time[is_real[shard]] for shard in dataset.shards("train")]
    needed_from = np.concatenate([*needed, known_at[lists["train"]]]).min() if len(lists["train"]) else 0
    starts = [*stage_starts(known_at, needed_from, summary.validation_from), summary.validation_from]
    lists = {split: chosen[known_at[chosen] >= starts[0]] for split, chosen in lists.items()}
    splits = ALL_SPLITS if refit else ("train", "validation")
    groups = [group for split in splits for group in _groups(dataset, split, lists, targets, is_real)]

    writer, retriever = RankerDataWriter(folder), Retriever.untrained(config, catalogue)
    edges = sorted({0, *starts, summary.test_from, *([_END] if refit else [])})
    for done, (start, stop) in enumerate(pairwise(edges)):
        progress("Training retrieval", done, len(edges) - 1)
        stage = Stage(
            start, stop, retriever.bind(catalogue, dataset.spec) if start else None, score_columns(config)
        )
        for group in groups:
            _store(group, stage, sampler, known_at, writer)
        del stage
        retriever = retriever.learning(targets.examples.between(start, stop), seed, device)
        if stop >= summary.test_from:
            writer.add_retriever(retriever, refit=stop == _END)
    progress("Training retrieval", len(edges) - 1, len(edges) - 1)
    writer.finish()


def _choose_lists(
    dataset: Dataset,
    config: RetrievalConfig,
    known_at: Array,
    usable: Array,
    is_real: dict[Shard, Array],
    seed: int,
) -> dict[str, Array]:
    """By split, the examples that get a list: training's latest, and a sample of the others."""
    summary, most = dataset.summary, config.lists
    if all(is_real[shard].all() for shard in dataset.shards("train")):
        impressions = sum(shard.impressions for shard in dataset.shards("train"))
        most = min(most, int(_SHARE_OF_IMPRESSIONS * impressions / LIST_LENGTH))
    train, *held_back = np.split(
        usable, np.searchsorted(known_at[usable], [summary.validation_from, summary.test_from])
    )
    random, size = np.random.default_rng(seed), int(most * _HELD_BACK_SHARE)
    samples = [np.sort(random.permutation(each)[:size]) for each in held_back]
    return dict(zip(ALL_SPLITS, [train[max(0, len(train) - most) :], *samples, usable[:0]], strict=True))


def _groups(
    dataset: Dataset, split: str, lists: dict[str, Array], targets: Targets, is_real: dict[Shard, Array]
) -> Iterator[_Group]:
    partitions, none = targets.partition[lists[split]], lists[split][:0]
    by_partition = [lists[split][partitions == each] for each in np.unique(partitions)]
    for number, (shard, chosen) in enumerate(zip_longest(dataset.shards(split), by_partition)):
        is_example = is_real[shard] | (not len(lists["train"])) if shard else none > 0
        is_needed = split != "train" or is_example.any()
        yield _Group(
            str(number), split, shard if is_needed else None, is_example, none if chosen is None else chosen
        )


def _store(
    group: _Group, stage: Stage, sampler: ListSampler, known_at: Array, writer: RankerDataWriter
) -> None:
    """The part of a group that lies in one stage."""
    shards = max(1, -(-len(group.lists) // _LISTS_PER_SHARD))
    if group.requests:
        features = group.requests.features()
        own = stage.span(features.time)
        scored, examples = (
            stage.scored(features.span(own.start, own.stop)),
            np.flatnonzero(group.is_example[own]),
        )
        if group.split != "train":
            writer.add(HELD_BACK, group.split, group.name, scored)
        for n in range(shards):
            writer.add(EXAMPLES, group.split, f"{group.name}-{n}", scored.take(examples[n::shards]))
    lists = group.lists[stage.span(known_at[group.lists])]
    for n in range(min(shards, len(lists))):
        assert stage.retriever
        writer.add(
            EXAMPLES, group.split, f"{group.name}-{n}", sampler.lists(lists[n::shards], stage.retriever)
        )

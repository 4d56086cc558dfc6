"""Altered copies of a data set, for tests of training and evaluation."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from afterclick.features.offline.dataset import Dataset, Layout, Shard
from afterclick.features.table import Features
from afterclick.inference.bundle import bundle_location
from afterclick.storage import Location
from tests.support.trained import TrainedShop


def _copy(dataset: Dataset, folder: Path) -> Dataset:
    return Dataset.open(Location(str(shutil.copytree(dataset.location.url, folder))))


def relabelled(dataset: Dataset, folder: Path, labels: Callable[[str, Features], np.ndarray]) -> Dataset:
    """With the clicks that `labels` gives for a split and its features."""
    copy = _copy(dataset, folder)
    for shard in copy.all_shards:
        features = shard.features()
        shard.save(replace(features, clicked=labels(shard.split, features)), shard.ids())
    return copy


def in_uneven_shards(dataset: Dataset, folder: Path) -> Dataset:
    """With the training and test requests in shards of very different sizes, and lists of many lengths."""
    copy, random = _copy(dataset, folder), np.random.default_rng(0)
    shards = copy.shards("validation")
    for split in ("train", "test"):
        (whole,) = copy.shards(split)
        features, ids = whole.features(), whole.ids()
        cuts = np.split(np.arange(whole.requests), [1, whole.requests // 10])
        for number, requests in enumerate(cuts):
            kept = np.zeros(whole.impressions, bool)
            kept[features.candidates_of(requests)[1]] = True
            kept &= random.random(len(kept)) < 0.8
            piece = features.keep_candidates(kept)
            location = Layout(copy.location).shard(split, f"piece-{number}")
            shards.append(Shard(location, split, piece.requests, len(piece.items)))
            shards[-1].save(piece, ids.filter(kept))
    copy = replace(copy, all_shards=tuple(shards))
    copy.save()
    return copy


def champion_of(shop: TrainedShop) -> Location:
    return bundle_location(shop.settings, shop.version)

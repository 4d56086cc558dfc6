"""What a team would use instead of a network. Each trains on our data set, and returns how it scores."""

from collections.abc import Callable

import numpy as np

from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.metrics import Floats, Labels
from afterclick.training.validation import sample

Scoring = Callable[[Features], Floats]

_PRIOR_IMPRESSIONS = 20  # an item's click rate starts from the overall one, with this weight
_MOST_TREE_IMPRESSIONS = 10_000_000  # LightGBM needs its training set in memory


def popularity(dataset: Dataset, seed: int, threads: int) -> Scoring:
    """Each item's smoothed click rate over the training split."""
    rows = len(dataset.catalogue().available)
    shown, clicked = np.zeros(rows), np.zeros(rows)
    for shard in dataset.shards("train"):
        features = shard.features()
        shown += np.bincount(features.items, minlength=rows)
        clicked += np.bincount(features.items[features.clicked], minlength=rows)
    rate = (clicked + _PRIOR_IMPRESSIONS * clicked.sum() / shown.sum()) / (shown + _PRIOR_IMPRESSIONS)
    return lambda features: rate[features.items]


def boosted_trees(dataset: Dataset, seed: int, threads: int) -> Scoring:
    """LightGBM on the count features, stopped early on validation AUC."""
    import lightgbm

    def labelled(split: str) -> tuple[Floats, Labels]:
        shards = [(_matrix(f), f.clicked) for f in sample(dataset, split, _MOST_TREE_IMPRESSIONS)]
        matrices, labels = zip(*shards, strict=True)
        return np.concatenate(matrices), np.concatenate(labels)

    settings = {
        "objective": "binary",
        "metric": "auc",
        "learning_rate": 0.05,
        "num_leaves": 63,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.8,
        "seed": seed,
        "num_threads": threads,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    trees = lightgbm.train(
        settings,
        lightgbm.Dataset(*labelled("train")),
        num_boost_round=1000,
        valid_sets=[lightgbm.Dataset(*labelled("validation"))],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    return lambda features: np.asarray(trees.predict(_matrix(features), num_threads=threads))


def _matrix(features: Features) -> Floats:
    return np.hstack([features.dense, np.repeat(features.request_dense, np.diff(features.offsets), axis=0)])


BASELINES = {"popularity": popularity, "lightgbm": boosted_trees}

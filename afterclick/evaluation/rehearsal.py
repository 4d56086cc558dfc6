"""Ask a bundle to rank as a server would, which is by another path than the one that scored the test set."""

from dataclasses import replace

import numpy as np

from afterclick.features.dataset import Dataset
from afterclick.features.history import History
from afterclick.features.live import request_features
from afterclick.features.table import Features
from afterclick.ranker import Scorer
from afterclick.store.bundle import BundleInfo
from afterclick.training.validation import sample

_STRANGER = "afterclick-gate-check"  # an id that no user or item has
_TEST_REQUESTS = 16
_TOLERANCE = 1e-3  # of a click probability; rounding alone stays far below it


def rehearse(scorer: Scorer, info: BundleInfo, dataset: Dataset) -> str | None:
    """What goes wrong, if anything."""
    on_pytorch = replace(scorer, ranker=replace(scorer.ranker, onnx=None))
    for features in (*_strangers(info, dataset), *_of_every_shape(dataset)):
        try:
            served, evaluated = scorer.score(features).click, on_pytorch.score(features).click
        except Exception as error:  # a user's own model class can fail in any way
            return f"{type(error).__name__}: {error}"
        if not np.isfinite(served).all():
            return "it gives a lone request, or an unknown user or item, a score that is not a number"
        if not np.allclose(served, evaluated, rtol=0, atol=_TOLERANCE):
            return "its exported network scores unlike the model itself, so the class is not `exportable`"
    return None


def _strangers(info: BundleInfo, dataset: Dataset) -> list[Features]:
    """The warm-up requests, from an unknown user and with an unknown item, on the live feature path."""
    catalogue, crowd = dataset.catalogue(), dataset.crowd_history()
    return [
        request_features(
            info.spec,
            catalogue,
            crowd,
            History(),
            user_id=_STRANGER,
            now=dataset.summary.last + 1,
            trigger_id=request["trigger_id"],
            candidates=[*request["candidates"], _STRANGER],
            context={},
        )
        for request in info.warm_up
    ]


def _of_every_shape(dataset: Dataset) -> list[Features]:
    """Single test requests, from the smallest to the largest."""
    return [
        features.take(alike[-1:])
        for features in sample(dataset, "test", enough=1)
        for alike in np.array_split(np.argsort(features.shapes), min(_TEST_REQUESTS, features.requests))
    ]

"""Ask a bundle to rank as a server would, which is by another path than the one that scored the test set."""

from dataclasses import replace

import numpy as np

from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.inference.bundle import BundleInfo
from afterclick.inference.candidates import Model
from afterclick.inference.lists import ListQuery, make_list
from afterclick.inference.ranker import Scorer
from afterclick.training.validation import sample

_UNKNOWN_ID = "afterclick-gate-check"  # an id that no user or item has
_TEST_REQUESTS = 16
_TOLERANCE = 1e-3  # of a click probability; rounding alone stays far below it


def smoke_test(scorer: Scorer, info: BundleInfo, dataset: Dataset) -> str | None:
    """What goes wrong, if anything."""
    on_pytorch = replace(scorer, ranker=replace(scorer.ranker, onnx=None))
    for features in (*_cold_start_requests(info, dataset), *_of_every_shape(dataset)):
        try:
            served, evaluated = scorer.score(features).click, on_pytorch.score(features).click
        except Exception as error:  # a user's own model class can fail in any way
            return f"{type(error).__name__}: {error}"
        if not np.isfinite(served).all():
            return "it gives a lone request, or an unknown user or item, a score that is not a number"
        if not np.allclose(served, evaluated, rtol=0, atol=_TOLERANCE):
            return "its exported network scores unlike the model itself, so the class is not `exportable`"
    return _retrieval_fault(scorer, info, dataset)


def _retrieval_fault(scorer: Scorer, info: BundleInfo, dataset: Dataset) -> str | None:
    """Of an unknown user's lists, with no trigger, an unknown one and a real one."""
    model, aggregates = Model(info.label, info.spec, dataset.catalogue(), scorer), dataset.aggregate_history()
    real = [trigger for request in info.warm_up if (trigger := request["trigger_id"])]
    for triggers in ([], [_UNKNOWN_ID], real[:1]):
        query = ListQuery(user_id=_UNKNOWN_ID, now=dataset.summary.last + 1, triggers=triggers)
        try:
            found = make_list(query, model, aggregates, History()).candidates
        except Exception as error:  # as above
            return f"{type(error).__name__}: {error}"
        if not np.isfinite(found.scores.click).all():
            return "it gives a retrieved item a score that is not a number"
    return None


def _cold_start_requests(info: BundleInfo, dataset: Dataset) -> list[Features]:
    """The warm-up requests, from an unknown user and with an unknown item, on the live feature path."""
    catalogue, aggregates = dataset.catalogue(), dataset.aggregate_history()
    return [
        request_features(
            info.spec,
            catalogue,
            aggregates,
            History(),
            user_id=_UNKNOWN_ID,
            now=dataset.summary.last + 1,
            trigger_id=request["trigger_id"],
            candidates=[*request["candidates"], _UNKNOWN_ID],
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

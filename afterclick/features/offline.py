"""The features of many requests at once, each as of its own instant."""

import numpy as np

from afterclick.features.activity import Requests
from afterclick.features.catalogue import Catalogue
from afterclick.features.compiled import frozen
from afterclick.features.compute import compute_features
from afterclick.features.crowd import Crowd
from afterclick.features.keys import column_keys
from afterclick.features.requests import Tables
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.features.timeline import Runs, activity_of


def offline_features(spec: FeatureSpec, catalogue: Catalogue, crowd: Crowd, tables: Tables) -> Features:
    """Requests have user_id, time, trigger_id, size and context_0, context_1, …; candidates have item_id."""
    table, candidates, timeline = tables
    runs = Runs.of(timeline)
    user_keys, time = column_keys(table["user_id"]), frozen(table["time"].to_numpy())
    requests = Requests(
        user=runs.users(user_keys),
        time=time,
        counts_as_of=frozen([crowd.counts_as_of(instant, spec) for instant in time.tolist()]),
        triggers=catalogue.describe(column_keys(table["trigger_id"]), spec.attribute),
        starts=frozen(np.concatenate([[0], np.cumsum(table["size"].to_numpy())])),
        candidates=catalogue.describe(column_keys(candidates["item_id"]), spec.attribute),
    )
    context = np.column_stack([column_keys(table[f"context_{i}"]) for i in range(len(spec.context))])
    activity = activity_of(timeline, runs, catalogue, spec)
    return compute_features(spec, crowd, activity, requests, user_keys=user_keys, context=context)

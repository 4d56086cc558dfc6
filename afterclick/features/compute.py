"""The one way from events and crowd counts to features, for training and for serving."""

import numpy as np

from afterclick.features.activity import Activity, Requests
from afterclick.features.compiled import Array
from afterclick.features.crowd import Crowd
from afterclick.features.graph_kernel import Graph, fill_graph_features
from afterclick.features.item_kernel import fill_item_features
from afterclick.features.names import CANDIDATE_RECORD, COUNTS, REQUEST_COUNTS, REQUEST_RECORD
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.features.user_kernel import Sequences, fill_user_features

CONVERSION_HISTORY = 10  # carts, and purchases, that a model may attend over


def compute_features(
    spec: FeatureSpec,
    crowd: Crowd,
    activity: Activity,
    requests: Requests,
    *,
    user_keys: Array,
    context: Array,
) -> Features:
    """Unlabelled features. None depends on another candidate, or on an event known after its request."""
    size, candidates = len(requests.time), len(requests.candidates.key)
    request_counts = np.empty((size, len(REQUEST_COUNTS)), np.float32)
    counts = np.empty((candidates, len(COUNTS)), np.float32)
    records = request_counts.view(REQUEST_RECORD).ravel(), counts.view(CANDIDATE_RECORD).ravel()
    sequences = Sequences(
        clicks=np.full((size, spec.history), -1),
        history=np.zeros((size, spec.history), np.int32),
        history_triggers=np.zeros((size, spec.history), np.int32),
        history_ages=np.zeros((size, spec.history), np.int8),
        carts=np.zeros((size, CONVERSION_HISTORY), np.int32),
        purchases=np.zeros((size, CONVERSION_HISTORY), np.int32),
    )
    trigger_relations = np.zeros((size, spec.history), np.int16)
    relations = np.zeros((candidates, spec.history), np.int16)
    views = crowd.tables

    fill_user_features(requests, activity, spec.trigger_window, sequences, *records)
    shop_rates = fill_item_features(
        requests,
        views["item_stats"],
        views["attribute_stats"],
        views["brand_stats"],
        views["trigger_attribute_stats"],
        *records,
    )
    fill_graph_features(
        requests,
        activity.items,
        sequences.clicks,
        shop_rates,
        Graph(*(views[name] for name in Graph._fields)),
        trigger_relations,
        relations,
        *records,
    )
    unlabelled = np.zeros(candidates, bool)
    return Features(
        offsets=requests.starts,
        time=requests.time,
        user_keys=user_keys,
        context=context,
        trigger=requests.triggers.row.astype(np.int32),
        history=sequences.history,
        history_triggers=sequences.history_triggers,
        history_ages=sequences.history_ages,
        trigger_relations=trigger_relations,
        carts=sequences.carts,
        purchases=sequences.purchases,
        request_counts=request_counts,
        items=requests.candidates.row.astype(np.int32),
        relations=relations,
        counts=counts,
        clicked=unlabelled,
        purchased=unlabelled,
    )

"""The one way from events and aggregates to features, for training and for serving."""

import numpy as np

from afterclick.features.aggregates.count_table import Views
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.history.activity import Activity, Requests, request_at, sizes_of
from afterclick.features.lookups.graph import fill_graph_features, graph_scratch
from afterclick.features.lookups.item import fill_item_features, item_scratch
from afterclick.features.lookups.user import Sequences, fill_user_features, user_scratch
from afterclick.features.names import CANDIDATE_RECORD, COUNTS, REQUEST_COUNTS, REQUEST_RECORD
from afterclick.features.native.compiled import Array, compiled
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features

CONVERSION_HISTORY = 10  # carts, and purchases, that a model may attend over

# The sequences, the trigger's and the candidates' relations, and the requests' and the candidates' records.
_Outputs = tuple[Sequences, Array, Array, Array, Array]


def compute_features(
    spec: FeatureSpec,
    aggregates: Aggregates,
    activity: Activity,
    requests: Requests,
    *,
    user_keys: Array,
    context: Array,
) -> Features:
    """Unlabelled features. None depends on another candidate, or on an event known after its request."""
    size, candidates = len(requests.time), len(requests.candidates.key)
    per_request, per_candidate = np.empty(size, REQUEST_RECORD), np.empty(candidates, CANDIDATE_RECORD)
    sequences = Sequences(
        history=np.zeros((size, spec.history), np.int32),
        history_triggers=np.zeros((size, spec.history), np.int32),
        history_ages=np.zeros((size, spec.history), np.int8),
        carts=np.zeros((size, CONVERSION_HISTORY), np.int32),
        purchases=np.zeros((size, CONVERSION_HISTORY), np.int32),
    )
    trigger_relations = np.empty((size, spec.history), np.int16)
    relations = np.empty((candidates, spec.history), np.int16)
    outputs = sequences, trigger_relations, relations, per_request, per_candidate
    _fill(requests, activity, aggregates.views, spec.trigger_window, outputs)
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
        request_counts=np.ndarray((size, len(REQUEST_COUNTS)), np.float32, per_request),
        items=requests.candidates.row.astype(np.int32),
        relations=relations,
        counts=np.ndarray((candidates, len(COUNTS)), np.float32, per_candidate),
        clicked=unlabelled,
        purchased=unlabelled,
    )


@compiled
def _fill(requests: Requests, activity: Activity, views: Views, window: int, outputs: _Outputs) -> None:
    sequences, trigger_relations, relations, per_request, per_candidate = outputs
    history, history_triggers, history_ages, carts, purchases = sequences
    for i in range(len(per_request)):
        request, own = request_at(requests, i), slice(requests.starts[i], requests.starts[i + 1])
        sequence = Sequences(history[i], history_triggers[i], history_ages[i], carts[i], purchases[i])
        record, records = per_request[i], per_candidate[own]
        sizes = sizes_of(request)
        user = user_scratch(sizes, history.shape[1])
        clicks = fill_user_features(request, activity, window, user, sequence, record, records)
        shop_rate = fill_item_features(request, views, item_scratch(sizes), record, records)
        graph = graph_scratch(sizes, user.history, clicks, request.trigger, request.trigger_attribute)
        fill_graph_features(
            request, shop_rate, views, graph, trigger_relations[i], relations[own], record, records
        )

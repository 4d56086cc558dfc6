"""The one way from events and aggregates to features, for training and for serving."""

from typing import Any

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.definitions import CANDIDATE_FEATURES, REQUEST_FEATURES
from afterclick.features.facts import CandidateFacts, RequestFacts, UserFacts
from afterclick.features.history.activity import (
    CART,
    CLICK,
    IMPRESSION,
    PURCHASE,
    Activity,
    Request,
    Requests,
    request_at,
    sizes_of,
)
from afterclick.features.keys import NO_KEY
from afterclick.features.lookups.graph import (
    GraphLookup,
    find_links,
    graph_facts,
    graph_lookup,
    trigger_links,
)
from afterclick.features.lookups.item import ItemLookup, counts_by_window, find_items, item_facts, item_lookup
from afterclick.features.lookups.user import (
    Sequences,
    UserLookup,
    find_user_events,
    mean_price,
    own_facts,
    user_lookup,
)
from afterclick.features.native.compiled import Array, compiled, inlined
from afterclick.features.spec import MOST_TRIGGERS, FeatureSpec
from afterclick.features.table import Features

CONVERSION_HISTORY = 10  # carts, and purchases, that a model may attend over

COLUMNS, REQUEST_COLUMNS = CANDIDATE_FEATURES.columns, REQUEST_FEATURES.columns
_fill_candidate_row, _fill_request_row = CANDIDATE_FEATURES.row_filler(), REQUEST_FEATURES.row_filler()

# The sequences; the relations of the trigger and of candidates; the dense rows of requests and of candidates.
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
    request_dense = np.empty((size, len(REQUEST_COLUMNS)), np.float32)
    dense = np.empty((candidates, len(COLUMNS)), np.float32)
    sequences = Sequences(
        history=np.zeros((size, spec.history), np.int32),
        history_triggers=np.zeros((size, spec.history), np.int32),
        history_ages=np.zeros((size, spec.history), np.int8),
        carts=np.zeros((size, CONVERSION_HISTORY), np.int32),
        purchases=np.zeros((size, CONVERSION_HISTORY), np.int32),
    )
    trigger_relations = np.empty((size, spec.history), np.int16)
    relations = np.empty((candidates, spec.history), np.int16)
    outputs = sequences, trigger_relations, relations, request_dense, dense
    _fill(requests, activity, aggregates.views, spec.trigger_window, outputs)
    unlabelled = np.zeros(candidates, bool)
    return Features(
        offsets=requests.starts,
        time=requests.time,
        user_keys=user_keys,
        context=context,
        trigger=requests.triggers.row.astype(np.int32),
        earlier_triggers=np.zeros((size, MOST_TRIGGERS - 1), np.int32),
        history=sequences.history,
        history_triggers=sequences.history_triggers,
        history_ages=sequences.history_ages,
        trigger_relations=trigger_relations,
        carts=sequences.carts,
        purchases=sequences.purchases,
        request_dense=request_dense,
        request_columns=REQUEST_COLUMNS,
        items=requests.candidates.row.astype(np.int32),
        relations=relations,
        dense=dense,
        columns=COLUMNS,
        clicked=unlabelled,
        purchased=unlabelled,
    )


@compiled
def _fill(requests: Requests, activity: Activity, views: Any, trigger_window: int, outputs: _Outputs) -> None:
    sequences, trigger_relations, relations, request_dense, dense = outputs
    history, history_triggers, history_ages, carts, purchases = sequences
    for i in range(len(request_dense)):
        request, own = request_at(requests, i), slice(requests.starts[i], requests.starts[i + 1])
        sequence = Sequences(history[i], history_triggers[i], history_ages[i], carts[i], purchases[i])
        sizes = sizes_of(request)
        user, items = user_lookup(sizes, history.shape[1]), item_lookup(sizes)
        shown, clicks = find_user_events(request, activity, trigger_window, user, sequence)
        find_items(request, views, items)
        graph = graph_lookup(request, sizes, user.history, min(clicks, history.shape[1]))
        find_links(request, views, items, graph, trigger_relations[i], relations[own])
        _fill_dense(request, views, (user, items, graph), shown, clicks, request_dense[i], dense[own])


@inlined
def _fill_dense(
    request: Request,
    views: Any,
    lookups: tuple[UserLookup, ItemLookup, GraphLookup],
    shown: int,
    clicks: int,
    request_row: Array,
    rows: Array,
) -> None:
    user, items, graph = lookups
    past_clicks, ever = user.past[CLICK][:clicks], user.ever
    user_facts = UserFacts(
        user.past[IMPRESSION][:shown],
        past_clicks,
        ever[IMPRESSION],
        ever[CLICK],
        ever[CART] + ever[PURCHASE],
        mean_price(past_clicks),
    )
    shop = counts_by_window(request, views, items, 0)
    facts = RequestFacts(
        request.time, request.trigger, request.trigger_price, user_facts, shop, trigger_links(views, graph)
    )
    _fill_request_row(facts, request_row)

    # The trigger is last in each of these.
    ids, attributes, brands = request.items.numbers, request.attributes.numbers, request.brands.numbers
    for i in range(len(rows)):
        candidate = CandidateFacts(
            request.prices[i],
            ids[i] == ids[-1],
            request.trigger_attribute != NO_KEY and attributes[i] == attributes[-1],
            request.trigger_brand != NO_KEY and brands[i] == brands[-1],
            item_facts(request, views, items, i),
            graph_facts(request, views, graph, i),
            own_facts(request, user, i),
        )
        _fill_candidate_row(facts, candidate, rows[i])

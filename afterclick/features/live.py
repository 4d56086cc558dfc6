"""The features of one live request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.compute import compute_features
from afterclick.features.external.values import LiveValues, with_external
from afterclick.features.history.activity import Requests
from afterclick.features.history.row import History
from afterclick.features.keys import key_of, keys_of
from afterclick.features.native.compiled import frozen
from afterclick.features.spec import MOST_TRIGGERS, FeatureSpec
from afterclick.features.table import Features

_ONLY_USER = frozen([0])


def request_features(
    spec: FeatureSpec,
    catalogue: Catalogue,
    aggregates: Aggregates,
    history: History,
    *,
    user_id: str,
    now: int,
    trigger_id: str | None,
    earlier_trigger_ids: Sequence[str] = (),
    candidates: Sequence[str],
    context: Mapping[str, str | None],
    external: LiveValues | None = None,
) -> Features:
    """Without `external`, any features from a team's own Feast repository are missing."""
    item_ids = [trigger_id or "", *candidates]
    triggers, offered = catalogue.describe(keys_of(item_ids), spec.attribute).split(1)
    requests = Requests(
        user=_ONLY_USER,
        time=frozen([now]),
        counts_as_of=frozen([aggregates.counts_as_of(now, spec)]),
        triggers=triggers,
        starts=frozen([0, len(candidates)]),
        candidates=offered,
    )
    features = compute_features(
        spec,
        aggregates,
        history.activity(catalogue, spec),
        requests,
        user_keys=np.array([key_of(user_id)]),
        context=np.array([[key_of(context.get(column)) for column in spec.context_categories]]),
    )
    if typed := spec.typed("context"):
        cells = [context.get(column.name) or "" for column in typed]
        features = replace(features, context_cells=np.array([cells], object))
    if earlier_trigger_ids:
        rows = catalogue.rows(earlier_trigger_ids[1 - MOST_TRIGGERS :])
        features.earlier_triggers[0, -len(rows) :] = rows
    if not spec.feast_features:
        return features
    user, items = external or LiveValues.missing(spec)
    return with_external(features, spec, user, items.of(offered.key))

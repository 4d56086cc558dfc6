"""The features of many requests at once, each as of its own instant."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.compute import compute_features
from afterclick.features.external.values import Values, with_external
from afterclick.features.history.activity import Requests
from afterclick.features.history.timeline import Timeline
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import frozen
from afterclick.features.offline.as_of import as_of_requests
from afterclick.features.offline.logins import history_keys
from afterclick.features.offline.parallel import at_once
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features

# A piece's features stay in the processor's cache from one kernel to the next.
_CANDIDATES_PER_PIECE = 8192


class OfflineFeatures:
    """Requests have user_id, time, trigger_id, size and context_0, context_1, …; candidates have item_id."""

    def __init__(
        self,
        spec: FeatureSpec,
        catalogue: Catalogue,
        aggregates: Aggregates,
        timeline: Timeline,
        requests: pa.Table,
        candidates: pa.Table,
    ) -> None:
        self._spec, self._catalogue, self._aggregates = spec, catalogue, aggregates
        self._activity = timeline.activity(catalogue, spec)
        self._user_keys, self._time = column_keys(requests["user_id"]), frozen(requests["time"].to_numpy())
        self._users = timeline.runs.users(history_keys(requests))
        newest = aggregates.counts_as_of(int(self._time.max(initial=0)), spec)
        self._as_of = frozen(np.minimum(spec.counts_as_of(self._time), newest))
        self._triggers, self._items = column_keys(requests["trigger_id"]), column_keys(candidates["item_id"])
        context = [requests[f"context_{i}"] for i in range(len(spec.context))]
        categories, typed = context[: len(spec.context_categories)], context[len(spec.context_categories) :]
        self._context = np.column_stack([column_keys(column) for column in categories])
        cells = [column.cast(pa.string()).fill_null("").to_numpy() for column in typed]
        self._context_cells = np.column_stack(cells) if cells else None
        self.offsets = np.concatenate([[0], np.cumsum(requests["size"].to_numpy())])
        self._external = _external_values(spec, requests, candidates) if spec.feast_features else None

    def span(self, start: int, stop: int) -> Features:
        """Consecutive requests, computed on every core."""
        offsets = self.offsets[start : stop + 1] - self.offsets[start]
        features = self._piece(start, start).blank(offsets)

        def fill(first: int, last: int) -> None:
            features.span(first, last).copy_from(self._piece(start + first, start + last))

        firsts = np.searchsorted(offsets, np.arange(0, offsets[-1], _CANDIDATES_PER_PIECE))
        list(at_once(partial(fill, *edges) for edges in pairwise(np.union1d(firsts, stop - start).tolist())))
        return features

    def _piece(self, start: int, stop: int) -> Features:
        spec, chosen, offsets = self._spec, slice(start, stop), self.offsets[start : stop + 1]
        requests = Requests(
            user=self._users[chosen],
            time=self._time[chosen],
            counts_as_of=self._as_of[chosen],
            triggers=self._catalogue.describe(self._triggers[chosen], spec.attribute),
            starts=frozen(offsets - offsets[0]),
            candidates=self._catalogue.describe(self._items[offsets[0] : offsets[-1]], spec.attribute),
        )
        user_keys, context = self._user_keys[chosen], self._context[chosen]
        activity, requests = as_of_requests(self._catalogue, spec.attribute, self._activity, requests)
        features = compute_features(
            spec, self._aggregates, activity, requests, user_keys=user_keys, context=context
        )
        if self._context_cells is not None:
            features = replace(features, context_cells=self._context_cells[chosen])
        if self._external is None:
            return features
        users, items = self._external
        return with_external(features, spec, users.take(chosen), items.take(slice(offsets[0], offsets[-1])))


def _external_values(spec: FeatureSpec, requests: pa.Table, candidates: pa.Table) -> tuple[Values, Values]:
    """The team's features of each request's user and of each candidate, as of the request."""
    from afterclick.features.external.repository import Repository  # late: Feast takes seconds to load

    repository, times = Repository(spec), requests["time"].to_numpy()
    return (
        repository.historical("user", requests["user_id"], times),
        repository.historical("item", candidates["item_id"], np.repeat(times, requests["size"].to_numpy())),
    )


def sequences_of(spec: FeatureSpec, catalogue: Catalogue, timeline: Timeline, requests: pa.Table) -> Features:
    """The features of requests that have no candidates yet, of which only the sequences are of use."""
    users, time = column_keys(requests["user_id"]), frozen(requests["time"].to_numpy())
    triggers, nothing = column_keys(requests["trigger_id"]), frozen(np.zeros(len(time) + 1))
    asked = Requests(
        user=timeline.runs.users(history_keys(requests)),
        time=time,
        counts_as_of=time,
        triggers=catalogue.describe(triggers, spec.attribute),
        starts=nothing,
        candidates=catalogue.describe(nothing[:0], spec.attribute),
    )
    activity = timeline.activity(catalogue, spec)
    return compute_features(
        spec, Aggregates.empty(0), activity, asked, user_keys=users, context=users[:, None]
    )

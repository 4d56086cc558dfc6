"""Items that the user has clicked, put in a cart or bought."""

import numpy as np

from afterclick.features.history.activity import CART, CLICK, KEPT, PURCHASE, Activity, known_before
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.source import Queries, Source

_FALL = 0.99  # each event weighs this much less than the next of its kind


class OwnItems(Source):
    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        triggers = frozen(queries.seeds.triggers[:, 0])
        return Proposals.of(*_own_items(queries.activity, queries.users, queries.time, triggers))


@compiled
def _own_items(activity: Activity, users: Array, times: Array, triggers: Array) -> tuple[Array, Array, Array]:
    offsets, most = np.zeros(len(users) + 1, np.int64), KEPT[CLICK] + KEPT[CART] + KEPT[PURCHASE]
    rows, shares, size = np.empty(len(users) * most, np.int32), np.empty(len(users) * most, np.float32), 0
    for request, user in enumerate(users):
        for kind in (CLICK, CART, PURCHASE):
            start, stop = known_before(activity.starts, activity.known_at, user, kind, times[request])
            weight = 1.0
            for event in range(stop - 1, start - 1, -1):
                # The click on the trigger may or may not have arrived yet.
                if activity.items.row[event] != triggers[request]:
                    rows[size], shares[size] = activity.items.row[event], weight
                    size, weight = size + 1, weight * _FALL
        shares[offsets[request] : size] /= shares[offsets[request] : size].sum()
        offsets[request + 1] = size
    return offsets, rows[:size], shares[:size]

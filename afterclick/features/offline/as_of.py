"""Requests and their users' events, with every item described as the catalogue had it at the request."""

import numpy as np

from afterclick.features.catalogue import Catalogue, Items
from afterclick.features.history.activity import KINDS, Activity, Requests, known_before
from afterclick.features.native.compiled import Array, compiled, frozen


def as_of_requests(
    catalogue: Catalogue, attribute: str, activity: Activity, requests: Requests
) -> tuple[Activity, Requests]:
    """Two requests of one user may see one event differently, so each gets a copy of the events it reads."""
    time = requests.time
    if not len(time) or not catalogue.history.changes_after(time.min(), attribute, "brand", "price"):
        return activity, requests
    firsts, lengths, forgotten = _visible(
        activity.starts, activity.forgotten, activity.known_at, requests.user, time
    )
    starts = np.concatenate([[0], np.cumsum(lengths)])
    events = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
    asked_at = np.repeat(time, np.diff(starts[::KINDS]))

    def described(items: Items) -> Items:
        return catalogue.as_of(
            Items(frozen(items.key[events]), *(a[events] for a in items[1:])), attribute, asked_at
        )

    copies = Activity(
        starts=frozen(starts),
        forgotten=frozen(forgotten),
        time=frozen(activity.time[events]),
        known_at=frozen(activity.known_at[events]),
        items=described(activity.items),
        triggers=described(activity.triggers),
    )
    return copies, requests._replace(
        user=frozen(np.where(requests.user < 0, -1, np.arange(len(time)))),
        triggers=catalogue.as_of(requests.triggers, attribute, time),
        candidates=catalogue.as_of(requests.candidates, attribute, np.repeat(time, np.diff(requests.starts))),
    )


@compiled
def _visible(starts: Array, forgotten: Array, known_at: Array, users: Array, time: Array) -> Array:
    """For each request and kind: the first event that it reads, how many, and how many came before those."""
    found = np.zeros((3, len(users) * KINDS), np.int64)
    for request, user in enumerate(users):
        for kind in range(KINDS if user >= 0 else 0):
            own, run = request * KINDS + kind, user * KINDS + kind
            first, stop = known_before(starts, known_at, user, kind, time[request])
            found[0, own], found[1, own] = first, stop - first
            found[2, own] = forgotten[run] + first - starts[run]
    return found

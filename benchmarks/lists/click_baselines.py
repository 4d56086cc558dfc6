"""Ways to guess the next click that a team could build in a day. All learn from the training log alone."""

import numpy as np
from scipy import sparse

from afterclick.features.native.compiled import Array
from benchmarks.lists.baselines import Groups, Score, weighted_rows
from benchmarks.lists.cases import Case, Task
from benchmarks.lists.next_click import VISIT_GAP

_HALF_LIFE_DAYS = 45
_TIE_BREAK = 1e-6


def visits_of(task: Task) -> Groups:
    clicks = task.train[task.train.event == "click"].dropna(subset="user_id")
    clicks = clicks.sort_values(["user_id", "timestamp"])
    goes_on = clicks.groupby("user_id").timestamp.diff() <= VISIT_GAP
    return Groups(clicks, (~goes_on).cumsum().to_numpy() - 1, clicks.item_id.unique())


def bestsellers(visits: Groups) -> Score:
    popularity = _of_late(visits)
    return lambda case: popularity


def covisitation(visits: Groups) -> Score:
    """The items that came near the user's latest clicks in other visits, and those clicks themselves."""
    freshness, popularity, counts = visits.freshness(_HALF_LIFE_DAYS), _of_late(visits), 0
    for apart in range(1, 11):
        first = np.flatnonzero(visits.group[:-apart] == visits.group[apart:])
        first = first[visits.item[first] != visits.item[first + apart]]
        pairs = visits.item[first], visits.item[first + apart]
        onward = sparse.csr_array((freshness[first] / apart, pairs), (visits.size, visits.size))
        counts += onward + 0.6 * onward.T
    chances = sparse.csr_array(counts / (counts.sum(1)[:, None] + 5))

    def score(case: Case) -> Array:
        items, weights = _latest(visits, case)
        own = np.bincount(items, weights, visits.size)
        return weighted_rows(chances, items, weights) + 0.1 * own + _TIE_BREAK * popularity

    return score


def session_knn(visits: Groups, neighbours: int = 300) -> Score:
    """The visits most like the user's latest clicks vote for their items."""
    prior = visits.freshness(_HALF_LIFE_DAYS)[visits.firsts] * visits.members.sum(1) ** -0.5
    by_item, popularity = sparse.csr_array(visits.members.T), _of_late(visits)

    def score(case: Case) -> Array:
        items, weights = _latest(visits, case)
        overlaps = sparse.csr_array(weights[None]) @ by_item[items]
        likeness = overlaps.data * prior[overlaps.indices]
        nearest = np.argsort(-likeness)[:neighbours]
        votes = weighted_rows(visits.members, overlaps.indices[nearest], likeness[nearest] ** 2)
        own = np.bincount(items, weights, visits.size)
        return votes / max(votes.max(), 1e-12) + 0.25 * own + _TIE_BREAK * popularity

    return score


def _of_late(visits: Groups) -> Array:
    return visits.popularity(visits.freshness(half_life_days=2))


def _latest(visits: Groups, case: Case) -> tuple[Array, Array]:
    """The user's distinct items, each weighted by how lately it was clicked."""
    items, clicks_ago = np.unique(visits.numbers(case.clicks)[::-1], return_index=True)
    return items, 0.65**clicks_ago

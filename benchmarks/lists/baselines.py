"""What the baselines share: a log as groups of numbered items, and a list from a score for every item."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from afterclick.features.native.compiled import Array
from benchmarks.lists.cases import Case, Recommend

Score = Callable[[Case], Array]


class Groups:
    """Events in visits or in orders. The events of one group lie together."""

    def __init__(self, events: pd.DataFrame, group: Array, item_ids: Sequence[str]) -> None:
        self.item_ids, self._numbers = np.array(item_ids, object), {i: n for n, i in enumerate(item_ids)}
        self.size, self.group, self.item = len(item_ids), group, self.numbers(events.item_id)
        self.user_ids = events.user_id.to_numpy()
        self._days_old = (events.timestamp.max() - events.timestamp).dt.total_seconds().to_numpy() / 86_400
        self.firsts = np.flatnonzero(np.diff(group, prepend=-1))
        self.members = sparse.csr_array((np.ones(len(group)), (group, self.item)), self.shape).sign()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.firsts), self.size

    def numbers(self, item_ids: Sequence[str]) -> Array:
        """Of the items that it knows."""
        return np.array([self._numbers[i] for i in item_ids if i in self._numbers], np.int64)

    def freshness(self, half_life_days: float) -> Array:
        return np.exp2(-self._days_old / half_life_days)

    def popularity(self, weights: Array) -> Array:
        """Each item's weighted events, against those of the bestseller."""
        totals = np.bincount(self.item, weights, self.size)
        return totals / totals.max()

    def recommender(self, score: Score) -> Recommend:
        def recommend(case: Case, k: int) -> list[str]:
            scores = np.array(score(case), float)
            scores[self.numbers(case.trigger_ids)] = -np.inf
            best = np.argpartition(-scores, min(k, self.size - 1))[:k]
            return self.item_ids[[n for n in best[np.argsort(-scores[best])] if scores[n] > -np.inf]].tolist()

        return recommend


def weighted_rows(matrix: sparse.csr_array, rows: Array, weights: Array | float = 1.0) -> Array:
    """The weighted sum of some rows."""
    return np.broadcast_to(weights, len(rows)) @ matrix[rows]

"""Training retrieval forward through time, so that the ranker sees its scores only on what it has not learnt.

The log is cut into stages. The sources learn from all that came before a stage, then score its impressions
and retrieve its lists. So the ranker meets them as it will in serving: trained on the past.
"""

from dataclasses import dataclass, replace

import numpy as np

from afterclick.features.columns import Columns
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.retriever import BoundRetriever, with_scores

# Shares of the training split's examples.
_FIRST_SHARE = 0.2  # only the sources learn from these
_STAGE_SHARE = 0.1  # longer stages would show the ranker staler sources than it will be served with
_REQUESTS_AT_ONCE = 4096


def stage_starts(known_at: Array, needed_from: int, until: int) -> list[int]:
    """Where the stages before `until` begin. None is needed before the ranker's first example."""
    needed, total = np.searchsorted(known_at, [needed_from, until]).tolist()
    if not total:
        return []
    first = min(max(needed, _FIRST_SHARE * total, 1), total)
    stages = max(1, round((total - first) / (_STAGE_SHARE * total)))
    places = np.linspace(first, total, stages, endpoint=False).astype(int)
    return sorted(set(known_at[np.minimum(places, total - 1)].tolist()))


@dataclass(frozen=True)
class Stage:
    start: int
    stop: int
    retriever: BoundRetriever | None  # has learnt from all before `start`; None if that is too little
    columns: Columns

    def span(self, instants: Array) -> slice:
        """Its part of some sorted instants."""
        return slice(*np.searchsorted(instants, [self.start, self.stop]).tolist())

    def scored(self, features: Features) -> Features:
        """Impressions with retrieval's scores, which are missing without a retriever."""
        scores = np.full((len(features.items), len(self.columns)), np.nan, np.float32)
        if self.retriever:
            for first in range(0, features.requests, _REQUESTS_AT_ONCE):
                last = min(features.requests, first + _REQUESTS_AT_ONCE)
                candidates = slice(features.offsets[first], features.offsets[last])
                scores[candidates] = self.retriever.scores(features.span(first, last))
        no_list = np.zeros(len(features.items), np.float32)
        return replace(with_scores(features, scores, self.columns), list_weights=no_list)

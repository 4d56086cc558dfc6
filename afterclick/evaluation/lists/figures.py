"""What is measured of some lists."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from afterclick.inference.candidates import DEFAULT_K
from afterclick.metrics import Floats

Targets = Sequence[Mapping[str, float]]  # for each list, what it should hold, and how much each item counts


def weighted(targets: Sequence[Collection[str]], worth: Mapping[str, float] | None = None) -> Targets:
    """Items count alike, or else in proportion to their worth, scaled so that the average target counts 1."""
    if worth is None:
        return [dict.fromkeys(wanted, 1.0) for wanted in targets]
    mean = float(np.mean([sum(worth[item] for item in wanted) / len(wanted) for wanted in targets])) or 1
    return [{item: worth[item] / mean for item in wanted} for wanted in targets]


def hits(lists: Sequence[Sequence[str]], targets: Targets) -> Floats:
    """For each list, the share of its targets that it holds, out of as many as a list has room for."""
    pairs = zip(lists, targets, strict=True)
    return np.array(
        [sum(wanted.get(i, 0) for i in items) / min(len(wanted), DEFAULT_K) for items, wanted in pairs]
    )


def reciprocal_ranks(lists: Sequence[Sequence[str]], targets: Targets) -> Floats:
    """For each list, the best of its targets' weights over their places, or 0."""
    return np.array(
        [
            max((wanted.get(item, 0) / place for place, item in enumerate(items, start=1)), default=0.0)
            for items, wanted in zip(lists, targets, strict=True)
        ]
    )


def coverage(lists: Sequence[Sequence[str]]) -> int:
    return len({item for items in lists for item in items})


def variety(lists: Sequence[Sequence[str]]) -> float | None:
    """The share of one list's items that another lacks, over all pairs of lists."""
    counts = np.array(list(Counter(item for items in lists for item in items).values()))
    if len(lists) < 2 or not len(counts):
        return None
    return float(1 - (counts * (counts - 1)).sum() / (counts.sum() * (len(lists) - 1)))

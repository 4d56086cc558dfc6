"""What is measured of some lists."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from afterclick.inference.candidates import DEFAULT_K
from afterclick.metrics import Floats


def hits(lists: Sequence[Sequence[str]], targets: Sequence[Collection[str]]) -> Floats:
    """For each list, the share of its targets that it holds, out of as many as a list has room for."""
    pairs = zip(lists, targets, strict=True)
    return np.array(
        [sum(i in wanted for i in items) / min(len(wanted), DEFAULT_K) for items, wanted in pairs]
    )


def reciprocal_ranks(lists: Sequence[Sequence[str]], targets: Sequence[Collection[str]]) -> Floats:
    """For each list, one over the place of the first target in it, or 0."""
    return np.array(
        [
            next((1 / place for place, item in enumerate(items, start=1) if item in wanted), 0.0)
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

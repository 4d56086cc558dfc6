"""Which candidates a list keeps for the ranker to learn from, and how many each stands for.

It keeps most of the best retrieved items and fewer of the rest, so that a weighted softmax over the list
estimates one over all that were retrieved.

Items that were not retrieved count for a twentieth, as targets and as rivals alike. That leaves the best
order as it is, and still teaches the ranker about items that a caller or a narrow filter may bring. At full
weight, a few random items would stand for so many that chance decided the loss, and anything that is neither
retrieved nor typical would seem likelier than it is.
"""

from typing import NamedTuple

import numpy as np

from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.features.native.compiled import Array
from afterclick.retrieval.examples import Draw

UNRETRIEVED_WEIGHT = 0.05
_ALWAYS_KEPT = 16  # of the retrieved; a later one is kept with a chance of this over its place
_UNRETRIEVED = 4
_MOST_TARGETS = 24  # of one order
LIST_LENGTH = 60  # about


class Thinned(NamedTuple):
    """One entry for each candidate, by request. A request that has no target left has none."""

    request: Array
    rows: Array
    weights: Array
    is_target: Array


def thinned(draw: Draw, retrieved: Array, items: int, random: np.random.Generator) -> Thinned:
    """`retrieved` has each request's rows, best first, out of a catalogue of so many `items`."""
    # A pair of a request and a row is one number.
    firsts = np.arange(len(retrieved))[:, None] * items
    wanted, retrieved_pairs = np.repeat(firsts, np.diff(draw.offsets)) + draw.targets, firsts + retrieved
    is_kept = np.isin(wanted, retrieved_pairs) | (random.random(len(wanted)) < UNRETRIEVED_WEIGHT)
    targets = wanted[is_kept]
    of_target = targets // items
    sizes = np.bincount(of_target, minlength=len(retrieved))
    is_early = np.arange(len(targets)) - (np.cumsum(sizes) - sizes)[of_target] < _MOST_TARGETS
    has_target = sizes[:, None] > 0

    chances = np.minimum(1, _ALWAYS_KEPT / np.arange(1, retrieved.shape[1] + 1))
    is_drawn = (random.random(retrieved.shape) < chances) & (retrieved > 0) & has_target
    is_drawn[is_drawn] = ~np.isin(retrieved_pairs[is_drawn], wanted)

    others = random.integers(RESERVED_ROWS, items, (len(retrieved), _UNRETRIEVED))
    taken = np.concatenate([retrieved, draw.seeds.triggers], axis=1)
    is_other = ~(others[:, :, None] == taken[:, None]).any(2) & ~np.isin(firsts + others, wanted) & has_target

    pairs = np.concatenate([targets[is_early], retrieved_pairs[is_drawn], (firsts + others)[is_other]])
    weights = [
        np.maximum(sizes / _MOST_TARGETS, 1)[of_target[is_early]],
        np.broadcast_to(1 / chances, retrieved.shape)[is_drawn],
        np.full(np.count_nonzero(is_other), UNRETRIEVED_WEIGHT * (items - RESERVED_ROWS) / _UNRETRIEVED),
    ]
    order = np.argsort(pairs, kind="stable")
    request, rows = np.divmod(pairs[order], items)
    return Thinned(request, rows, np.concatenate(weights, dtype=np.float32)[order], order < len(weights[0]))

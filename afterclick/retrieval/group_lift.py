"""How much more often than by chance two groups of items are in one order.

Most pairs of items have never met, where their groups have. A new item belongs to its group at once.
"""

import numpy as np

from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled, stored, strongest
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.source import Rows, Weights

GROUPS = ("category", "range")  # a range is one brand's items of a category
_NEIGHBOURS = 300


def fit_group_lifts(catalogue: Catalogue, orders: Matrix, weights: Array) -> Weights:
    """`orders` has a row of 1s for each order, and `weights` says how much each counts."""
    learnt: dict[str, Array] = {}
    for group in GROUPS:
        keys, numbers = np.unique(_keys(catalogue, group), return_inverse=True)
        members = Matrix(((numbers > 0).astype(np.float32), (np.arange(len(numbers)), numbers)))
        lines = orders @ members
        pairs = (scaled(lines, weights).T @ lines).tocoo()
        is_own = pairs.row == pairs.col
        pairs.data[is_own] -= (weights @ lines)[pairs.row[is_own]]  # a line is no pair with itself
        pairs.data[pairs.data < 1e-4] = 0  # nor is what rounding leaves of that
        totals = pairs.sum(1)
        pairs.data /= totals[pairs.row] * totals[pairs.col] / (totals.sum() + 1) + 1
        learnt |= {f"{group}.keys": keys, **stored(**{group: strongest(Matrix(pairs), _NEIGHBOURS)})}
    return learnt


class GroupLift:
    def __init__(self, weights: Weights, group: str, catalogue: Catalogue) -> None:
        learnt, keys = weights[f"{group}.keys"], _keys(catalogue, group)
        numbers = np.searchsorted(learnt, keys).clip(max=len(learnt) - 1)
        self._numbers = (numbers * (learnt[numbers] == keys)).astype(np.int32)
        same = np.arange(len(learnt))
        self._lifts = Neighbours.of_stored(weights, group, Rows(same, same))

    def scores(self, seeds: Proposals, offsets: Array, items: Array) -> Array:
        """For each candidate, its group's weighted mean lift with those of its request's seeds."""
        groups = Proposals.of(seeds.offsets, self._numbers[seeds.rows], seeds.shares)
        return self._lifts.shares(groups, offsets, self._numbers[items])


def _keys(catalogue: Catalogue, group: str) -> Array:
    category, brand = catalogue.attribute_keys("category"), catalogue.attribute_keys("brand")
    return category if group == "category" else np.where(brand == NO_KEY, NO_KEY, brand ^ (category >> 1))

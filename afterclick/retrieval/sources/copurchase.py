"""Items that are bought in the same order."""

from itertools import product

import numpy as np
import torch
from scipy import sparse

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.group_lift import GROUPS, GroupLift, fit_group_lifts
from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled, shares, stored, strongest
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Binding, Learnt, Queries, Source, Weights, doubts

_NEIGHBOURS, _SIMILAR = 300, 100
_ITEMS_AT_ONCE = 2048  # their pairs are all in memory before the weak ones are dropped
_PRIOR = 3.0
_OF_CANDIDATE, _OF_TRIGGERS = ("sales", "order_size", "repeat_rate"), ("sales", "order_size", "doubt")


class Copurchase(Source):
    columns = (
        *("share", "similarity", "stand_in_share", "stand_in_similarity", "smoothed_share", "rate"),
        *(f"{group}_lift" for group in GROUPS),
        *_OF_CANDIDATE,
        *(f"trigger_{name}" for name in _OF_TRIGGERS),
    )

    def __init__(self, learnt: Learnt, on: Binding) -> None:
        weights, self._stand_ins = learnt.weights, on.stand_ins
        self._together, self._similar = (
            Neighbours.of_stored(weights, name, on.rows) for name in ("together", "similar")
        )
        self._has_orders = bool(weights["sales"].any())
        self._lifts = [GroupLift(weights, group, on.catalogue) for group in GROUPS]
        self._by_row = {
            name: weights[name][on.rows.learnt] for name in {*_OF_CANDIDATE, *_OF_TRIGGERS, "other_lines"}
        }
        self.repeat_rates = self._by_row["repeat_rate"]

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
    ) -> Weights:
        chosen = np.flatnonzero(examples.is_order)
        orders = examples.target_matrix()[chosen]
        # Two lines of a large order say less of each other than two of a small one.
        sizes = np.diff(orders.indptr)
        weights = examples.freshness(config.half_life_days / 2)[chosen] / np.sqrt(sizes)
        by_item = Matrix(scaled(orders, weights).T)
        sales = by_item.sum(1)
        together, similar = [], []
        for first in range(0, examples.items, _ITEMS_AT_ONCE):
            some = slice(first, first + _ITEMS_AT_ONCE)
            pairs = by_item[some] @ orders
            pairs.data[
                pairs.indices == first + np.repeat(np.arange(pairs.shape[0]), np.diff(pairs.indptr))
            ] = 0
            together.append(strongest(shares(pairs, _PRIOR), _NEIGHBOURS))
            similar.append(strongest(scaled(pairs, (sales[some] + 1) ** -0.5, (sales + 1) ** -0.5), _SIMILAR))
        return {
            **stored(together=sparse.vstack(together), similar=sparse.vstack(similar)),
            **fit_group_lifts(examples.catalogue, orders, weights),
            "sales": (sales / (sales.sum() + 1)).astype(np.float32),
            "doubt": doubts(orders.sum(0)),
            "other_lines": ((by_item @ (sizes - 1) + _PRIOR) / (sales + 1)).astype(np.float32),
            "order_size": _order_sizes(orders),
            "repeat_rate": _repeat_rates(orders, examples.users[chosen]),
        }

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        seeds = queries.seeds
        stand_ins = self._stand_ins(seeds).scaled(seeds.trigger_mean(self._by_row["doubt"]))
        return self._together.of(Proposals.joined([seeds.weighted_triggers(), stand_ins]))

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        candidates, sizes = (features.offsets, features.items), np.diff(features.offsets)
        if not self._has_orders:
            return [np.zeros(len(features.items), np.float32)] * len(self.columns)
        triggers = seeds.weighted_triggers()
        reads = product((triggers, self._stand_ins(seeds)), (self._together, self._similar))
        own, _, borrowed, _ = found = [matrix.shares(each, *candidates) for each, matrix in reads]
        of_triggers = {name: seeds.trigger_mean(self._by_row[name]).repeat(sizes) for name in _OF_TRIGGERS}
        # A share is of a trigger's other lines, and a rate is of its orders.
        by_order = Proposals.of(*triggers[:2], triggers.shares * self._by_row["other_lines"][triggers.rows])
        return [
            *found,
            own + of_triggers["doubt"] * (borrowed - own),
            self._together.shares(by_order, *candidates),
            *(lift.scores(triggers, *candidates) for lift in self._lifts),
            *(self._by_row[name][features.items] for name in _OF_CANDIDATE),
            *of_triggers.values(),
        ]


def _order_sizes(orders: Matrix) -> Array:
    """The typical size of the orders that each item is in, as a logarithm, drawn towards the shop's."""
    sizes = np.log(np.diff(orders.indptr))
    usual = sizes.sum() / max(1, len(sizes))
    return np.asarray((sizes @ orders + 5 * usual) / (orders.sum(0) + 5), np.float32)


def _repeat_rates(orders: Matrix, users: Array) -> Array:
    """Of each item's purchases by known users, the share that were not that user's first."""
    known = np.flatnonzero(users != NO_KEY)
    _, numbers = np.unique(users[known], return_inverse=True)
    shape = numbers.max(initial=0) + 1, len(users)
    by_user = Matrix((np.ones(len(known), np.float32), (numbers, known)), shape) @ orders
    purchases, buyers = by_user.sum(0), np.bincount(by_user.indices, minlength=orders.shape[1])
    return np.asarray((purchases - buyers) / (purchases + 2), np.float32)

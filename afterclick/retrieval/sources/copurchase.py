"""Items that are bought in the same order."""

import numpy as np
import torch
from scipy import sparse

from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled, shares, stored, strongest
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Queries, Rows, Source, Weights

_NEIGHBOURS, _SIMILAR = 300, 100
_ITEMS_AT_ONCE = 2048  # their pairs are all in memory before the weak ones are dropped


class Copurchase(Source):
    columns = ("share", "similarity", "sales", "trigger_sales", "repeat_rate")

    def __init__(self, weights: Weights, rows: Rows, catalogue: Catalogue, spec: FeatureSpec) -> None:
        self._together, self._similar = (Neighbours(weights, name, rows) for name in ("together", "similar"))
        self._sales, self._repeat_rate = (weights[name][rows.learnt] for name in ("sales", "repeat_rate"))

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
    ) -> Weights:
        chosen = np.flatnonzero(examples.is_order)
        shape, ones = (len(examples), examples.items), np.ones(len(examples.targets), np.float32)
        orders = Matrix((ones, examples.targets, examples.offsets), shape)[chosen]
        # Two lines of a large order say less of each other than two of a small one.
        weights = examples.freshness(config.half_life_days / 2)[chosen] / np.sqrt(np.diff(orders.indptr))
        by_item = Matrix(scaled(orders, weights).T)
        sales = by_item.sum(1)
        together, similar = [], []
        for first in range(0, examples.items, _ITEMS_AT_ONCE):
            some = slice(first, first + _ITEMS_AT_ONCE)
            pairs = by_item[some] @ orders
            pairs.data[
                pairs.indices == first + np.repeat(np.arange(pairs.shape[0]), np.diff(pairs.indptr))
            ] = 0
            together.append(strongest(shares(pairs, 3), _NEIGHBOURS))
            similar.append(strongest(scaled(pairs, (sales[some] + 1) ** -0.5, (sales + 1) ** -0.5), _SIMILAR))
        return {
            **stored(together=sparse.vstack(together), similar=sparse.vstack(similar)),
            "sales": (sales / (sales.sum() + 1)).astype(np.float32),
            "repeat_rate": _repeat_rates(orders, examples.users[chosen]),
        }

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        return self._together.of(*queries.seeds.weighted_triggers())

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        (triggers, weights), offsets, items = seeds.weighted_triggers(), features.offsets, features.items
        return [
            self._together.shares(triggers, weights, features),
            self._similar.shares(triggers, weights, features),
            self._sales[items],
            np.repeat((self._sales[triggers] * weights).sum(1), np.diff(offsets)),
            self._repeat_rate[items],
        ]


def _repeat_rates(orders: Matrix, users: Array) -> Array:
    """Of each item's purchases by known users, the share that were not that user's first."""
    known = np.flatnonzero(users != NO_KEY)
    _, numbers = np.unique(users[known], return_inverse=True)
    shape = numbers.max(initial=0) + 1, len(users)
    by_user = Matrix((np.ones(len(known), np.float32), (numbers, known)), shape) @ orders
    purchases, buyers = by_user.sum(0), np.bincount(by_user.indices, minlength=orders.shape[1])
    return np.asarray((purchases - buyers) / (purchases + 2), np.float32)

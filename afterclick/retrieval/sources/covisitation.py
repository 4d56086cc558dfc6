"""Items that are clicked in the same visit, in either order, and the neighbours of those."""

from itertools import product

import numpy as np
import torch

from afterclick.clock import HOUR, SECOND
from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled, shares, stored, strongest
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Binding, Learnt, Queries, Source, Weights, doubts

_NEIGHBOURS = 100
_PRIOR = 3.0
_VISIT_AGE = (4 * HOUR // SECOND).bit_length()  # the last age bucket that is the same visit


class Covisitation(Source):
    columns = ("trigger", "clicks", "two_hops_trigger", "two_hops_clicks", "next", "stand_ins")

    def __init__(self, learnt: Learnt, on: Binding) -> None:
        self._near, self._two_hops, self._next = (
            Neighbours.of_stored(learnt.weights, name, on.rows) for name in ("near", "two_hops", "next")
        )
        self._stand_ins, self._doubts = on.stand_ins, learnt.weights["doubts"][on.rows.learnt]

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
    ) -> Weights:
        pairs = covisits(examples, config.half_life_days, fall=0.5)
        pairs += pairs.T
        near = strongest(shares(pairs, _PRIOR), _NEIGHBOURS)
        # Most items are too rare to have met all their kind. A bestseller, which has met everything, is a
        # poor guide to the rest.
        guides = strongest(scaled(near, by_column=(pairs.sum(1) + 10) ** -0.5), 20)
        two_hops = shares(strongest(guides @ strongest(near, 40), _NEIGHBOURS), 1e-9)
        following = shares(covisits(examples, config.half_life_days, fall=3), _PRIOR)
        matrices = stored(near=near, two_hops=two_hops, next=strongest(following, _NEIGHBOURS))
        return {**matrices, "doubts": doubts(pairs.sum(1))}

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        seeds = queries.seeds
        own, stand_ins = seeds.weighted().scaled(0.5), self._doubted(seeds)
        return Proposals.joined([self._near.of(own), self._two_hops.of(own), self._near.of(stand_ins)])

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        triggers, clicks = seeds.weighted_triggers(), seeds.weighted_clicks()
        reads = [*product((self._near, self._two_hops), (triggers, clicks)), (self._next, triggers)]
        reads.append((self._near, self._doubted(seeds)))
        return [matrix.shares(each, features.offsets, features.items) for matrix, each in reads]

    def _doubted(self, seeds: Seeds) -> Proposals:
        return self._stand_ins(seeds).scaled(seeds.trigger_mean(self._doubts))


def covisits(examples: Examples, half_life_days: float, fall: float) -> Matrix:
    """From each click to the later ones of its visit. One that is d clicks later weighs d^-fall."""
    chosen = np.flatnonzero(~examples.is_order)
    seeds, targets = examples.seeds.take(chosen), examples.targets[examples.offsets[chosen]]
    earlier = np.column_stack([seeds.triggers[:, 0], seeds.clicks * (seeds.click_ages <= _VISIT_AGE)])
    click, place = np.nonzero((earlier >= RESERVED_ROWS) & (earlier != targets[:, None]))
    weights = examples.freshness(half_life_days)[chosen[click]] * (place + np.float32(1)) ** -fall
    pairs = earlier[click, place], targets[click]
    return Matrix((weights.astype(np.float32), pairs), (examples.items, examples.items))

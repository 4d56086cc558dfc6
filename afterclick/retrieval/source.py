"""What every source of candidates is, and what it is asked. Items are catalogue rows, and 0 is no item."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.history.activity import Activity
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds

if TYPE_CHECKING:
    import torch

Weights = Mapping[str, Array]  # all that a source has learnt
Loaded = TypeVar("Loaded")


class Learnt:
    """One source's weights. It outlives the catalogues that the source is bound to."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._loaded: dict[object, Any] = {}

    def loaded(self, load: Callable[[Weights], Loaded]) -> Loaded:
        """What `load` makes of the weights. It is made once, and so costs a catalogue update nothing."""
        if load not in self._loaded:
            self._loaded[load] = load(self.weights)
        made: Loaded = self._loaded[load]
        return made


class Queries(NamedTuple):
    """R requests for candidates."""

    seeds: Seeds
    time: Array
    users: Array  # into `activity`, or -1
    activity: Activity
    aggregates: Aggregates
    counts_as_of: Array

    def take(self, requests: slice) -> "Queries":
        time, users, as_of = self.time[requests], self.users[requests], self.counts_as_of[requests]
        return Queries(self.seeds.take(requests), time, users, self.activity, self.aggregates, as_of)


@dataclass(frozen=True)
class Rows:
    """Between the catalogue that a source learnt on and today's. An item that either lacks becomes 0."""

    learnt: Array  # by today's row
    today: Array  # by learnt row

    @classmethod
    def between(cls, learnt_keys: Array, catalogue: Catalogue) -> Self:
        today = catalogue.rows_of_keys(learnt_keys).astype(np.int32)
        today[today < RESERVED_ROWS] = 0
        learnt = np.zeros(len(catalogue), np.int32)
        learnt[today] = np.arange(len(today))
        learnt[0] = 0
        return cls(learnt, today)


def no_stand_ins(seeds: Seeds) -> Proposals:
    return Proposals.of_matrices(seeds.triggers[:, :0], seeds.triggers[:, :0])


class Binding(NamedTuple):
    """What a source is put to work on."""

    catalogue: Catalogue
    spec: FeatureSpec
    rows: Rows
    # Known items that are like a request's triggers. A source asks about them where it knows little of those.
    stand_ins: Callable[[Seeds], Proposals] = no_stand_ins


def doubts(uses: Array) -> Array:
    """The weight that its stand-ins get, for a trigger that a source has seen so many times."""
    return np.asarray(3 / (3 + uses), np.float32)


class Source(ABC):
    """A source on one catalogue, which may have items that training never saw."""

    # What `score` gives the ranker. A source that reads live counts has none, since those are dense features.
    columns: ClassVar[tuple[str, ...]] = ()
    knows: Array | bool = False  # by catalogue row, whether it has learnt a vector for the item

    def __init__(self, learnt: Learnt, on: Binding) -> None:
        self.catalogue, self.spec = on.catalogue, on.spec

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: "torch.device"
    ) -> Weights:
        """`earlier` is what it learnt from the examples before `examples.new_from`, and may be empty."""
        return {}

    @abstractmethod
    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        """Items with their chances of being wanted next, which add up to at most about 1 in each request.

        A source that proposes only its best takes `count` of them, from among the `allowed` rows.
        """

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        """For each of `columns`, a value for each candidate, whether or not it would have been proposed."""
        return []

"""A learned sequence model: the items whose vectors are nearest to its reading of the request."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch

from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.table import Features
from afterclick.models.next_item import SCALE, QueryEncoder
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.sequence_training import encode, load_encoder, train_sequence_model
from afterclick.retrieval.source import Binding, Learnt, Queries, Source, Weights
from afterclick.retrieval.vectors import VectorIndex

_REQUESTS_AT_ONCE = 4096


class Sequence(Source):
    columns = ("cosine",)

    def __init__(self, learnt: Learnt, on: Binding) -> None:
        self._encoder, self._vectors, indexes = learnt.loaded(_load)
        today = on.rows.today[learnt.weights["rows"]]
        # Vector 0 is zero, and stands for every item that has none.
        self._numbers = np.zeros(len(on.catalogue), np.int64)
        self._numbers[today] = np.arange(len(today))
        self._numbers[0] = 0
        self.knows = self._numbers > 0
        self._index = indexes(today[1:].tobytes())

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
    ) -> Weights:
        return train_sequence_model(examples, earlier, config, seed, device)

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        vectors, has_seeds = self._queries(queries.seeds)
        rows, cosines = self._index.nearest(vectors, allowed, count)
        odds = np.exp(SCALE * (cosines.clip(-1) - 1))
        return Proposals.of_matrices(rows * has_seeds[:, None], odds / odds.sum(1, keepdims=True))

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        vectors, has_seeds = self._queries(seeds)
        vectors[~has_seeds] = np.nan
        return [_cosines(vectors, frozen(features.offsets), self._vectors, self._numbers[features.items])]

    @torch.inference_mode()
    def _queries(self, seeds: Seeds) -> tuple[Array, Array]:
        """A vector for each request, and whether it rests on any item that the model knows."""
        known = Seeds(self._numbers[seeds.triggers], self._numbers[seeds.clicks], seeds.click_ages)
        queries, vectors = np.empty((len(seeds.clicks), self._vectors.shape[1]), np.float32), self._vectors
        for first in range(0, len(queries), _REQUESTS_AT_ONCE):
            some = slice(first, first + _REQUESTS_AT_ONCE)
            queries[some] = encode(self._encoder, torch.from_numpy(vectors), known.take(some)).numpy()
        return queries, known.has_any


def _load(weights: Weights) -> tuple[QueryEncoder, Array, Callable[[bytes], VectorIndex]]:
    """The index depends on the items' rows too, but an update to the catalogue moves none."""
    vectors = np.array(weights["vectors"])
    indexes = lru_cache(1)(lambda rows: VectorIndex(vectors[1:], np.frombuffer(rows, np.int32)))
    return load_encoder(weights).eval(), vectors, indexes


@compiled
def _cosines(queries: Array, offsets: Array, vectors: Array, numbers: Array) -> Array:
    cosines = np.full(len(numbers), np.nan, np.float32)
    for request in range(len(queries)):
        for candidate in range(offsets[request], offsets[request + 1]):
            if numbers[candidate]:
                cosines[candidate] = np.dot(queries[request], vectors[numbers[candidate]])
    return cosines

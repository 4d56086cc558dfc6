"""Items whose text is like the trigger's. The text is all that it needs, so a new item works at once."""

from collections.abc import Callable

import numpy as np
import torch

from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.cache import while_alive
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Binding, Learnt, Queries, Source, Weights
from afterclick.retrieval.text.embeddings import EmbeddingIndex, Embeddings, fit_embeddings
from afterclick.retrieval.text.index import TextIndex
from afterclick.retrieval.text.words import LABELS, TEXTS, word_index

_WEIGHT = 0.25  # against 1 for each source that has seen what shoppers do
_STAND_INS = 30

_word_index = while_alive(word_index)


def _embedding_indexes(weights: Weights) -> Callable[[Catalogue], EmbeddingIndex]:
    return while_alive(Embeddings(weights).index)


class Titles(Source):
    columns = ("similarity",)

    def __init__(self, learnt: Learnt, on: Binding) -> None:
        self._is_known = learnt.weights["is_known"][on.rows.learnt]
        self._last: tuple[Seeds, Proposals] | None = None
        self._index: TextIndex = (
            learnt.loaded(_embedding_indexes)(on.catalogue.only(*TEXTS))
            if "vectors" in learnt.weights
            else _word_index(on.catalogue.only(*TEXTS, *LABELS))
        )

    @classmethod
    def fit(
        cls, examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
    ) -> Weights:
        if config.text_model and not earlier:
            earlier = fit_embeddings(examples.catalogue, config.text_model, str(device))
        is_known = np.zeros(examples.items, bool)
        is_known[examples.targets] = is_known[examples.seeds.triggers[:, 0]] = True
        is_known[:RESERVED_ROWS] = False
        return {**earlier, "is_known": is_known}

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        return self._alike(queries.seeds, allowed, count).scaled(_WEIGHT)

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        return [self._index.similarities(seeds, features)]

    def stand_ins(self, seeds: Seeds) -> Proposals:
        """The items most like the triggers, among those that training saw clicked or bought."""
        last = self._last
        if last is None or last[0] is not seeds:  # several sources ask in turn
            last = self._last = seeds, self._alike(seeds, self._is_known, _STAND_INS)
        return last[1]

    def _alike(self, seeds: Seeds, allowed: Array, count: int) -> Proposals:
        """They share a weight of at most 1, of which the nearest take most."""
        rows, cosines = self._index.nearest(seeds, allowed, count)
        weights = cosines**3
        return Proposals.of_matrices(rows, weights / (weights.sum(1, keepdims=True) + 1e-3))

"""Items whose titles share rare words with the trigger's. It learns nothing, so a new item works at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.retrieval.neighbours import Matrix, rows_of, scaled
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Queries, Rows, Source, Weights

_MOST_WORDS = 32  # of a title
_COMMON = 500  # a word in more titles than this proposes none, though it still counts in scores
_WEIGHT = 0.25  # of a request's proposals, against 1 for each source that has seen what shoppers do


class Titles(Source):
    columns = ("similarity",)

    def __init__(self, weights: Weights, rows: Rows, catalogue: Catalogue, spec: FeatureSpec) -> None:
        self._words = words = _tf_idf(catalogue)
        self._by_item = _kernel_form(words)
        is_rare = np.bincount(words.indices, minlength=words.shape[1]) <= _COMMON
        by_word = Matrix(scaled(words, by_column=is_rare).T)
        by_word.eliminate_zeros()
        # Each word shares its weight in the trigger's title among the items that have it.
        by_word = scaled(by_word, 1 / (by_word.sum(1) + 1e-9))
        self._by_word = _kernel_form(by_word)

    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        triggers, weights = queries.seeds.weighted_triggers()
        words = rows_of(self._by_item, triggers, weights)
        items = rows_of(self._by_word, words.rows[:, None], words.shares[:, None] * _WEIGHT)
        return Proposals.of(items.offsets[words.offsets], items.rows, items.shares)

    def score(self, seeds: Seeds, features: Features) -> list[Array]:
        if not self._words.nnz:
            return [np.zeros(len(features.items), np.float32)]
        triggers, items = frozen(seeds.triggers, np.int32), frozen(features.items, np.int32)
        return [_similarities(*self._by_item, triggers, frozen(features.offsets), items)]


def _tf_idf(catalogue: Catalogue) -> Matrix:
    """Rows × words, each row of length 1 or 0."""
    table = catalogue.table
    titles = table["title"].combine_chunks() if "title" in table.column_names else pa.array([], pa.string())
    split = pc.utf8_split_whitespace(pc.replace_substring_regex(pc.utf8_lower(titles), r"[^\pL\pN\pM]+", " "))
    split = pc.list_slice(split, 0, _MOST_WORDS)
    tokens, items = pc.list_flatten(split), pc.list_parent_indices(split).to_numpy() + RESERVED_ROWS
    is_word = pc.not_equal(tokens, "").to_numpy(zero_copy_only=False)
    words = tokens.filter(is_word).dictionary_encode()
    pairs, shape = (items[is_word], words.indices.to_numpy()), (len(catalogue), len(words.dictionary) + 1)
    has_word = Matrix((np.ones(len(words), bool), pairs), shape).astype(np.float32)
    has_word.sort_indices()
    weighted = scaled(has_word, by_column=1 + np.log(len(catalogue) / (1 + has_word.sum(0))))
    return scaled(weighted, (weighted.power(2).sum(1) + 1e-12) ** -0.5)


def _kernel_form(matrix: Matrix) -> tuple[Array, Array, Array, Array]:
    starts = frozen(matrix.indptr)
    return starts[:-1], starts[1:], frozen(matrix.indices, np.int32), frozen(matrix.data, np.float32)


@compiled
def _similarities(
    starts: Array, stops: Array, words: Array, values: Array, triggers: Array, offsets: Array, items: Array
) -> Array:
    """Each candidate's greatest cosine with one of its request's triggers."""
    found = np.zeros(len(items), np.float32)
    for request in range(len(triggers)):
        for trigger in triggers[request]:
            for candidate in range(offsets[request], offsets[request + 1] if trigger else 0):
                own, other, cosine = starts[trigger], starts[items[candidate]], 0.0
                while own < stops[trigger] and other < stops[items[candidate]]:
                    word, other_word = words[own], words[other]
                    cosine += values[own] * values[other] * (word == other_word)
                    own, other = own + (word <= other_word), other + (other_word <= word)
                found[candidate] = max(found[candidate], cosine)
    return found

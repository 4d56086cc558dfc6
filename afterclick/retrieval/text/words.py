"""Each item's text as a vector of weighted words. It needs no training, so a new item has one at once."""

from copy import copy
from weakref import WeakSet

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.item_tables import few_changed_places
from afterclick.features.keys import NO_KEY, column_keys
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.table import Features
from afterclick.retrieval.neighbours import Matrix, Neighbours, scaled
from afterclick.retrieval.seeds import Seeds

TEXTS = {"title": 1.0, "description": 0.4}  # with the weight of a word in each
LABELS = ("category", "brand")  # each value is one word, which no text has
_LABEL_WEIGHT = 0.5
_COMMON = 500  # a word of more items than this finds none of them, though it still counts in similarities
_MOST_WORDS, _MOST_CHARACTERS = 32, 1000  # of each text
_LARGE = 20_000  # so many items take long to index, so a few changed ones are added to an earlier index


class WordIndex:
    def __init__(self, catalogue: Catalogue) -> None:
        self._table, (self._keys, counts) = catalogue.table, _word_counts(catalogue)
        self._uses = np.bincount(counts.indices, minlength=len(self._keys))
        vectors = _tf_idf(counts, self._uses, len(catalogue))
        self._by_word = _by_rare_word(vectors, self._uses)
        self._words, self._having = Neighbours.of_matrix(vectors), Neighbours.of_matrix(self._by_word)
        self._whole: WordIndex | None = None  # that it is an update of

    def updated(self, catalogue: Catalogue) -> "WordIndex | None":
        """With the rows that differ in this catalogue, unless they are many. Others keep their vectors."""
        own, table = self._table, catalogue.table
        if (places := few_changed_places(own, table, (*TEXTS, *LABELS))) is None:
            return None
        if not len(places):
            return self
        rows, (vectors, uses) = places + RESERVED_ROWS, self._vectors_of(table, places)

        starts, stops = (np.resize(ends, len(catalogue)) for ends in (self._words.starts, self._words.stops))
        end = len(self._words.columns)
        starts[rows], stops[rows] = end + vectors.indptr[rows], end + vectors.indptr[rows + 1]
        words = frozen(np.append(self._words.columns, vectors.indices.astype(np.int32)), np.int32)
        values = frozen(np.append(self._words.values, vectors.data), np.float32)
        kept = scaled(self._by_word, by_column=~np.isin(np.arange(len(own) + RESERVED_ROWS), rows))
        kept.resize(vectors.shape[::-1])

        index = copy(self)
        index._words = Neighbours(frozen(starts), frozen(stops), words, values)
        index._having, index._whole = Neighbours.of_matrix(kept + _by_rare_word(vectors, uses)), self
        return index

    def _vectors_of(self, table: pa.Table, places: Array) -> tuple[Matrix, Array]:
        """Rows × words, with only these rows filled, and each word's uses. New words follow the others."""
        keys, counts = _word_counts(some_rows(table, places))
        numbers = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        is_new = self._keys[numbers] != keys
        numbers[is_new] = len(self._keys) + np.arange(np.count_nonzero(is_new))
        uses = np.append(self._uses, np.bincount(counts.indices, minlength=len(keys))[is_new])
        size = len(table) + RESERVED_ROWS
        found = _tf_idf(counts, uses[numbers], size).tocoo()
        cells = places[found.row - RESERVED_ROWS] + RESERVED_ROWS, numbers[found.col]
        vectors = Matrix((found.data, cells), (size, len(uses)))
        vectors.sort_indices()
        return vectors, uses

    def nearest(self, seeds: Seeds, allowed: Array, count: int) -> tuple[Array, Array]:
        found = self._having.of(self._words.of(seeds.weighted_triggers()))
        return found.best(count, allowed, seeds.triggers)

    def similarities(self, seeds: Seeds, features: Features) -> Array:
        triggers, items = frozen(seeds.triggers, np.int32), frozen(features.items, np.int32)
        return _similarities(self._words, triggers, frozen(features.offsets), items)


_whole_indexes: WeakSet[WordIndex] = WeakSet()  # of large catalogues, while they or their updates are in use


def word_index(catalogue: Catalogue) -> WordIndex:
    for whole in list(_whole_indexes):
        if index := whole.updated(catalogue):
            return index
    index = WordIndex(catalogue)
    if len(catalogue) >= _LARGE:
        _whole_indexes.add(index)
    return index


def some_rows(table: pa.Table, places: Array) -> Catalogue:
    """Of a table of ids and texts."""
    return Catalogue(table.take(places).append_column("available", pa.nulls(len(places), pa.bool_())))


def plain_text(catalogue: Catalogue, column: str) -> pa.Array:
    """The start of each item's text, without the tags and entities of HTML."""
    table = catalogue.table
    if column not in table.column_names:
        return pa.nulls(len(table), pa.string())
    texts = pc.utf8_slice_codeunits(table[column].combine_chunks(), 0, _MOST_CHARACTERS)
    return pc.replace_substring_regex(texts, r"</?[a-zA-Z][^<>]*>|&#?\w+;", " ")


def _word_counts(catalogue: Catalogue) -> tuple[Array, Matrix]:
    """The words' keys in order, and rows × words."""
    parts = [(*_text_words(catalogue, column), weight) for column, weight in TEXTS.items()]
    parts += [(*_label_words(catalogue, column), _LABEL_WEIGHT) for column in LABELS]
    keys = np.unique(np.concatenate([[NO_KEY], *(distinct for _, _, distinct, _ in parts)]))
    shape = len(catalogue), len(keys)
    counts = Matrix(shape, dtype=np.float32)
    for rows, numbers, distinct, weight in parts:
        has_word = Matrix((np.ones(len(rows), bool), (rows, np.searchsorted(keys, distinct)[numbers])), shape)
        counts = counts.maximum(has_word * np.float32(weight))
    counts.sort_indices()
    return keys, counts


def _tf_idf(counts: Matrix, uses: Array, items: int) -> Matrix:
    """Each row has length 1 or 0."""
    weighted = scaled(counts, by_column=1 + np.log(items / (1 + uses)))
    return scaled(weighted, (weighted.power(2).sum(1) + 1e-12) ** -0.5)


def _by_rare_word(vectors: Matrix, uses: Array) -> Matrix:
    by_word = Matrix(scaled(vectors, by_column=uses <= _COMMON).T)
    by_word.eliminate_zeros()
    return by_word


def _text_words(catalogue: Catalogue, column: str) -> tuple[Array, Array, Array]:
    """For each use of a word its row and its number, and the key of each number."""
    letters = pc.replace_substring_regex(pc.utf8_lower(plain_text(catalogue, column)), r"[^\pL\pN\pM]+", " ")
    split = pc.list_slice(pc.utf8_split_whitespace(letters), 0, _MOST_WORDS)
    tokens, rows = pc.list_flatten(split), pc.list_parent_indices(split).to_numpy() + RESERVED_ROWS
    is_word = pc.not_equal(tokens, "").to_numpy(zero_copy_only=False)
    words = tokens.filter(is_word).dictionary_encode()
    return rows[is_word], words.indices.to_numpy(), column_keys(words.dictionary)


def _label_words(catalogue: Catalogue, column: str) -> tuple[Array, Array, Array]:
    keys = catalogue.attribute_keys(column)
    rows = np.flatnonzero(keys != NO_KEY)
    distinct, numbers = np.unique(keys[rows], return_inverse=True)
    return rows, numbers, distinct ^ column_keys(pa.array([column]))


@compiled
def _similarities(vectors: Neighbours, triggers: Array, offsets: Array, items: Array) -> Array:
    starts, stops, words, values = vectors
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

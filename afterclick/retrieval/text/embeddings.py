"""Each item's text as a vector from a sentence-embedding model, cut down to its main directions."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.errors import InputError
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.item_tables import few_changed_places
from afterclick.features.keys import column_keys
from afterclick.features.native.arrays import under
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.table import Features
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Weights
from afterclick.retrieval.text.sentence_model import SentenceModel
from afterclick.retrieval.text.words import TEXTS, plain_text, some_rows
from afterclick.retrieval.vectors import VectorIndex, unit

_WIDTH = 128
_TEXTS_AT_ONCE = 8192  # the first of these batches, which is a random sample, gives the main directions
_REMEMBERED = 200_000  # of the texts that a bundle lacks, so that a replica seldom embeds one twice
_FILE = "file:"


def fit_embeddings(catalogue: Catalogue, model_name: str, device: str) -> Weights:
    """The model itself, and a vector for each distinct text."""
    keys, texts = _distinct(_texts(catalogue))
    if not len(keys):
        raise InputError("retrieval.text_model has nothing to read: no item has a title or a description.")
    model = SentenceModel(model_name, device)
    sample = model.embed(texts[:_TEXTS_AT_ONCE].to_pylist())
    # All of a shop's texts are alike in many ways, and taking their mean away leaves how they differ.
    mean = sample.sum(0) / (len(sample) + 10)
    directions = np.linalg.eigh((sample - mean).T @ (sample - mean))[1][:, -_WIDTH:].astype(np.float32)
    first = unit((sample - mean) @ directions).astype(np.float16)
    vectors = np.concatenate([first, _embedded(model, texts[_TEXTS_AT_ONCE:], mean, directions)])
    files = {_FILE + name: content for name, content in model.files().items()}
    return {"texts": keys, "vectors": vectors, "mean": mean, "directions": directions, **files}


class Embeddings:
    """The vectors of a bundle's texts, and of any that the catalogue has gained since."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._added = weights, (weights["texts"][:0], weights["vectors"][:0])
        self._last: tuple[pa.Table, EmbeddingIndex] | None = None

    @cached_property
    def _model(self) -> SentenceModel:
        return SentenceModel.of_files(under(self._weights, _FILE))

    def index(self, catalogue: Catalogue) -> "EmbeddingIndex":
        """After a small update it reads only the rows that changed."""
        table, last = catalogue.table, self._last
        if last and (places := few_changed_places(last[0], table, TEXTS)) is not None:
            vectors = self.of(some_rows(table, places))[RESERVED_ROWS:]
            index = last[1].updated(len(catalogue), places + RESERVED_ROWS, vectors)
        else:
            index = EmbeddingIndex(self.of(catalogue))
        self._last = table, index
        return index

    def of(self, catalogue: Catalogue) -> Array:
        """A vector for each row, which is zero where there is no text."""
        texts, weights, (added_keys, added) = _texts(catalogue), self._weights, self._added
        own = column_keys(texts)
        is_known = np.isin(own, weights["texts"]) | np.isin(own, added_keys)
        new_keys, new_texts = _distinct(texts.filter(~is_known))
        if len(new_keys):
            new = _embedded(self._model, new_texts, weights["mean"], weights["directions"])
            added_keys, added = np.append(added_keys, new_keys), np.concatenate([added, new])
            self._added = added_keys[-_REMEMBERED:], added[-_REMEMBERED:]
        by_row = np.zeros((len(catalogue), added.shape[1]), np.float32)
        for keys, vectors in (weights["texts"], weights["vectors"]), (added_keys, added):
            rows, order = np.flatnonzero(np.isin(own, keys)), np.argsort(keys, kind="stable")
            by_row[rows + RESERVED_ROWS] = vectors[order[np.searchsorted(keys, own[rows], sorter=order)]]
        return by_row


class EmbeddingIndex:
    def __init__(self, vectors: Array, indexing: Callable[[Array, Array], VectorIndex] = VectorIndex) -> None:
        rows = np.flatnonzero(vectors.any(1))
        self._vectors, self._index = frozen(vectors, np.float32), indexing(vectors[rows], rows)

    def updated(self, size: int, rows: Array, vectors: Array) -> "EmbeddingIndex":
        """For a catalogue of this size, in which these rows have these vectors."""
        if not len(rows):
            return self
        every = np.pad(self._vectors, ((0, size - len(self._vectors)), (0, 0)))
        every[rows] = vectors
        return EmbeddingIndex(every, partial(self._index.updated, changed=rows))

    def nearest(self, seeds: Seeds, allowed: Array, count: int) -> tuple[Array, Array]:
        triggers = seeds.triggers
        queries = self._vectors[triggers].sum(1) / np.count_nonzero(triggers, axis=1).clip(1)[:, None]
        rows, cosines = self._index.nearest(queries.astype(np.float32), allowed, count + triggers.shape[1])
        cosines = cosines.clip(0) * (rows[:, :, None] != triggers[:, None]).all(2)
        best = np.argsort(-cosines, kind="stable")[:, :count]
        rows, cosines = np.take_along_axis(rows, best, 1), np.take_along_axis(cosines, best, 1)
        return rows * (cosines > 0), cosines

    def similarities(self, seeds: Seeds, features: Features) -> Array:
        triggers, items = frozen(seeds.triggers, np.int32), frozen(features.items, np.int32)
        return _similarities(self._vectors, triggers, frozen(features.offsets), items)


def _texts(catalogue: Catalogue) -> pa.Array:
    """Each item's title and description together, or the empty string."""
    parts = [plain_text(catalogue, column) for column in TEXTS]
    return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, "\n", null_handling="replace"))


def _distinct(texts: pa.Array) -> tuple[Array, pa.Array]:
    """In the order of their keys, without the empty one."""
    texts = texts.filter(pc.not_equal(texts, ""))
    keys, places = np.unique(column_keys(texts), return_index=True)
    return keys, texts.take(places)


def _embedded(model: SentenceModel, texts: pa.Array, mean: Array, directions: Array) -> Array:
    vectors = np.empty((len(texts), directions.shape[1]), np.float16)
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        some = slice(first, first + _TEXTS_AT_ONCE)
        vectors[some] = unit((model.embed(texts[some].to_pylist()) - mean) @ directions)
    return vectors


@compiled
def _similarities(vectors: Array, triggers: Array, offsets: Array, items: Array) -> Array:
    found = np.zeros(len(items), np.float32)
    for request in range(len(triggers)):
        for trigger in triggers[request]:
            for candidate in range(offsets[request], offsets[request + 1] if trigger else 0):
                found[candidate] = max(found[candidate], np.dot(vectors[trigger], vectors[items[candidate]]))
    return found

"""Each item's text as a vector from a sentence-embedding model, cut down to its main directions."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.errors import InputError
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.keys import NO_KEY, column_keys
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.table import Features
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Weights
from afterclick.retrieval.text.sentence_model import SentenceModel
from afterclick.retrieval.text.words import TEXTS, plain_text
from afterclick.retrieval.vectors import VectorIndex, unit

_WIDTH = 128
_TEXTS_AT_ONCE = 8192  # the first of these batches, which is a random sample, gives the main directions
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
        self._weights, self._known = weights, (weights["texts"], weights["vectors"])

    @cached_property
    def _model(self) -> SentenceModel:
        files = {name.removeprefix(_FILE): a for name, a in self._weights.items() if name.startswith(_FILE)}
        return SentenceModel.of_files(files)

    def of(self, catalogue: Catalogue) -> Array:
        """A vector for each row, which is zero where there is no text."""
        texts, (keys, vectors) = _texts(catalogue), self._known
        own = column_keys(texts)
        new_keys, new_texts = _distinct(texts.filter(~np.isin(own, keys)))
        if len(new_keys):
            new = _embedded(self._model, new_texts, self._weights["mean"], self._weights["directions"])
            is_kept = np.isin(keys, own)
            keys, vectors = np.append(keys[is_kept], new_keys), np.concatenate([vectors[is_kept], new])
            order = np.argsort(keys)
            keys, vectors = self._known = keys[order], vectors[order]
        by_row, has_text = np.zeros((len(catalogue), vectors.shape[1]), np.float32), own != NO_KEY
        by_row[RESERVED_ROWS:][has_text] = vectors[np.searchsorted(keys, own[has_text])]
        return by_row


class EmbeddingIndex:
    def __init__(self, vectors: Array) -> None:
        rows = np.flatnonzero(vectors.any(1))
        self._vectors, self._index = frozen(vectors, np.float32), VectorIndex(vectors[rows], rows)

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

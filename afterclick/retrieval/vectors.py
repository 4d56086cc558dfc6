"""Finding the items whose vectors are nearest to a query: exactly among few, and with Faiss among many."""

from typing import Any, NamedTuple

import numpy as np
import torch

from afterclick.features.native.compiled import Array

EXACT_UP_TO = 10_000  # items; a search with Faiss reads about half as many
_SEARCHED = 5000


class _Mask(NamedTuple):
    allowed: Array  # by catalogue row
    size: int  # how many of those have a vector
    bits: Array  # those rows as Faiss takes them, or else:
    rows: Array  # if they are few enough for an exact search
    vectors: Array


class VectorIndex:
    def __init__(self, vectors: Array, rows: Array, clustered: Any = None) -> None:
        """The vectors have length 1, and belong to these catalogue rows. `clustered` is for `updated`."""
        self._vectors = vectors
        # By row, so that a new mask is read in order. Several vectors may have row 0, which none allows.
        self._numbers = np.full(rows.max(initial=0) + 1, -1, np.int32)
        self._numbers[rows] = np.arange(len(rows))
        self._has_vector = self._numbers >= 0
        if clustered is None and len(vectors) > EXACT_UP_TO:
            clustered = _clustered(vectors, rows)
        self._index: Any = clustered
        self._last: _Mask | None = None

    def updated(self, vectors: Array, rows: Array, changed: Array) -> "VectorIndex":
        """An index of these vectors, which are ours but for the `changed` rows. It keeps our clusters."""
        if self._index is None:
            return VectorIndex(vectors, rows)
        import faiss

        clustered, is_changed = faiss.clone_index(self._index), np.isin(rows, changed)
        clustered.remove_ids(changed.astype(np.int64))
        clustered.add_with_ids(vectors[is_changed], rows[is_changed].astype(np.int64))
        return VectorIndex(vectors, rows, clustered)

    def nearest(self, queries: Array, allowed: Array, count: int) -> tuple[Array, Array]:
        """The rows and cosines of up to `count` allowed items for each query. Row 0 stands for none."""
        mask = self._last
        if mask is None or mask.allowed is not allowed:  # all requests without rules have the same
            mask = self._last = self._masked(allowed)
        count = min(count, mask.size)
        if mask.size > EXACT_UP_TO:
            cosines, found = self._approximate(queries, mask.bits, mask.size, count)
            return found.clip(0), cosines
        best = torch.from_numpy(queries @ mask.vectors.T).topk(count, sorted=False)
        return mask.rows[best.indices.numpy()], best.values.numpy()

    def _masked(self, allowed: Array) -> _Mask:
        is_allowed = allowed[: len(self._numbers)] & self._has_vector
        size = int(np.count_nonzero(is_allowed))
        rows = np.flatnonzero(is_allowed if size <= EXACT_UP_TO else is_allowed[:0])
        bits = np.packbits(is_allowed, bitorder="little")
        return _Mask(allowed, size, bits, rows, self._vectors.take(self._numbers[rows], axis=0))

    def _approximate(self, queries: Array, bits: Array, allowed: int, count: int) -> tuple[Array, Array]:
        import faiss  # late: a small catalogue does without

        # The fewer items are allowed, the more clusters are searched.
        clusters = int(np.ceil(self._index.nlist * max(_SEARCHED, 4 * count) / allowed))
        selector = faiss.IDSelectorBitmap(bits) if allowed < len(self._vectors) else None
        settings = faiss.SearchParametersIVF(nprobe=clusters, sel=selector)
        cosines, found = self._index.search(queries, count, params=settings)
        return cosines, found


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12), np.float32)


def _clustered(vectors: Array, rows: Array) -> Any:
    import faiss

    size, width = vectors.shape
    index = faiss.index_factory(width, f"IVF{int(size**0.5)},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.train(vectors)
    index.add_with_ids(vectors, rows.astype(np.int64))
    return index

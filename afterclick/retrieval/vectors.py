"""Finding the items whose vectors are nearest to a query: exactly among few, and with Faiss among many."""

from typing import Any, NamedTuple

import numpy as np
import torch

from afterclick.features.native.compiled import Array

EXACT_UP_TO = 10_000  # items; a search with Faiss reads about half as many
_SEARCHED = 5000


class _Mask(NamedTuple):
    allowed: Array  # by catalogue row
    among: Array  # the vectors' numbers
    bits: Array  # the same, as Faiss takes it
    vectors: Array  # those vectors, if they are few enough for an exact search


class VectorIndex:
    def __init__(self, vectors: Array, rows: Array) -> None:
        """The vectors have length 1, and belong to these catalogue rows."""
        self._vectors, self._rows = vectors, rows
        self._index: Any = _clustered(vectors) if len(vectors) > EXACT_UP_TO else None
        self._last: _Mask | None = None

    def nearest(self, queries: Array, allowed: Array, count: int) -> tuple[Array, Array]:
        """The rows and cosines of up to `count` allowed items for each query. Row 0 stands for none."""
        mask = self._last
        if mask is None or mask.allowed is not allowed:  # nearly every request has the same
            mask = self._last = self._masked(allowed)
        among = mask.among
        count = min(count, len(among))
        if len(among) > EXACT_UP_TO:
            cosines, found = self._approximate(queries, mask.bits, len(among), count)
            return np.where(found < 0, 0, self._rows[found]), cosines
        best = torch.from_numpy(queries @ mask.vectors.T).topk(count, sorted=False)
        return self._rows[among[best.indices.numpy()]], best.values.numpy()

    def _masked(self, allowed: Array) -> _Mask:
        is_allowed = allowed[self._rows]
        among, bits = np.flatnonzero(is_allowed), np.packbits(is_allowed, bitorder="little")
        return _Mask(allowed, among, bits, self._vectors[among if len(among) <= EXACT_UP_TO else among[:0]])

    def _approximate(self, queries: Array, bits: Array, allowed: int, count: int) -> tuple[Array, Array]:
        import faiss  # late: a small catalogue does without

        # The fewer items are allowed, the more clusters are searched.
        clusters = int(np.ceil(self._index.nlist * max(_SEARCHED, 4 * count) / allowed))
        selector = faiss.IDSelectorBitmap(bits) if allowed < len(self._rows) else None
        settings = faiss.SearchParametersIVF(nprobe=clusters, sel=selector)
        cosines, found = self._index.search(queries, count, params=settings)
        return cosines, found


def _clustered(vectors: Array) -> Any:
    import faiss

    size, width = vectors.shape
    index = faiss.index_factory(width, f"IVF{int(size**0.5)},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.train(vectors)
    index.add(vectors)
    return index

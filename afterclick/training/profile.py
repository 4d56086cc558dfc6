"""What the count features looked like when a model was trained, and how far they have moved since."""

from collections.abc import Iterable, Iterator

import numpy as np

from afterclick.features.names import COUNTS, REQUEST_COUNTS
from afterclick.features.table import Features
from afterclick.inference.bundle import FeatureHistogram
from afterclick.metrics import Floats

_ROWS_PER_SHARD = 20_000
_EMPTY_SHARE = 1e-4  # stands for an empty bin, whose logarithm would be infinite


def profile(sample: Iterable[Features]) -> dict[str, FeatureHistogram]:
    """Each feature's deciles, and the share of values between them."""
    histograms = {}
    for name, values in _columns(sample):
        known = values[np.isfinite(values)]
        edges = np.unique(np.quantile(known, np.arange(1, 10) / 10, method="lower") if len(known) else [])
        histograms[name] = FeatureHistogram(edges=edges.tolist(), shares=_shares(values, edges).tolist())
    return histograms


def stability_indices(reference: dict[str, FeatureHistogram], sample: Iterable[Features]) -> dict[str, float]:
    """Each feature's population stability index. Below 0.1 is usually read as stable, above 0.25 as moved."""
    indices = {}
    for name, values in _columns(sample):
        if name in reference:
            before = np.clip(reference[name]["shares"], _EMPTY_SHARE, 1)
            now = _shares(values, np.array(reference[name]["edges"])).clip(_EMPTY_SHARE)
            indices[name] = float(((now - before) * np.log(now / before)).sum())
    return indices


def _columns(sample: Iterable[Features]) -> Iterator[tuple[str, Floats]]:
    def thinned(rows: Floats) -> Floats:
        return rows[:: 1 + len(rows) // _ROWS_PER_SHARD].copy()

    tables = [(thinned(features.counts), thinned(features.request_counts)) for features in sample]
    for names, parts in zip((COUNTS, REQUEST_COUNTS), zip(*tables, strict=True), strict=False):
        yield from zip(names, np.concatenate(parts).T, strict=True)


def _shares(values: Floats, edges: Floats) -> Floats:
    """The share of values up to each edge, beyond the last, and missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2) / len(values)

"""What the dense features looked like when a model was trained, and how far they have moved since."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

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
    parts = defaultdict(list)
    for features in sample:
        for name in (*features.columns, *features.request_columns):
            values = features.column(name)
            parts[name].append(values[:: 1 + len(values) // _ROWS_PER_SHARD].copy())
    return ((name, np.concatenate(values)) for name, values in parts.items())


def _shares(values: Floats, edges: Floats) -> Floats:
    """The share of values up to each edge, beyond the last, and missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2) / len(values)

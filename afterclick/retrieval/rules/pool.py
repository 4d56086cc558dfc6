"""Retrieving enough candidates for a list to obey its rules and still be full."""

from collections import Counter

import numpy as np

from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.live import Retrieve
from afterclick.retrieval.rules.columns import GROUP, index_of

_VARIANTS = 3  # of one group, among which the ranker chooses
_FEWEST_GROUPS = 100
_DEEPEST = 8 * MAX_RETRIEVED


def without(allowed: Array, *barred: Array) -> Array:
    """The same mask if there is nothing to take out, since sources remember their work on the last one."""
    if any(map(len, barred)):
        allowed = allowed.copy()
        allowed[np.concatenate(barred)] = False
    return allowed


def variants_of(rows: Array, catalogue: Catalogue) -> Array:
    """The rows that share a group with one of these."""
    keys = np.unique(catalogue.attribute_keys(GROUP)[rows])
    return np.concatenate([rows[:0], *index_of(catalogue, GROUP).between(keys, keys)])


def across_groups(retrieve: Retrieve, catalogue: Catalogue, k: int) -> Retrieve:
    """A retrieval that goes on past the groups that it has found, until they are enough for a list of `k`."""
    groups = catalogue.attribute_keys(GROUP)

    def retrieve_groups(allowed: Array, count: int) -> Array:
        kept, found, depth = list[int](), Counter[int](), count
        enough = min(count, max(2 * k, _FEWEST_GROUPS))
        while True:
            rows = retrieve(allowed, depth)
            for row, group in zip(rows.tolist(), groups[rows].tolist(), strict=True):
                group = -row if group == NO_KEY else group
                if len(found) < enough or len(kept) < count:
                    found[group] += 1
                    kept += [row] * (found[group] <= _VARIANTS)
            if len(found) >= enough or len(rows) < depth:
                return np.array(kept, np.int64)
            allowed, depth = without(allowed, rows, variants_of(rows, catalogue)), min(2 * depth, _DEEPEST)

    return retrieve_groups


def with_boosted(
    rows: Array, retrieve: Retrieve, allowed: Array, boosts: list[tuple[Array, float]], k: int
) -> Array:
    """These rows, then more of those that a boost favours, so that a strong boost can fill the list."""
    for boosted, factor in boosts:
        favoured = boosted if factor > 1 else ~boosted
        if factor != 1 and np.count_nonzero(favoured[rows]) < k:
            more = retrieve(allowed & favoured, min(2 * k, MAX_RETRIEVED))
            rows = np.concatenate([rows, more[~np.isin(more, rows)]])
    return rows

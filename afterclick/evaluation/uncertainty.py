"""Bounds on an AUC, and on the difference of two AUCs or two means, from resampling users.

AUC is close to linear in the weight of each impression (DeLong et al., 1988). So each user's influence on it
is summed once, and a resample costs one dot product instead of a pass over the test set.
"""

import numpy as np

from afterclick.evaluation.results import Estimate
from afterclick.metrics import Floats, Keys, Labels, has_both_classes, placements

_RESAMPLES = 1000
_FEWEST_USERS = 20  # resampling fewer understates the spread, to nothing for one; impressions stand in
_MOST_GROUPS = 2000  # more users than this are resampled in whole groups, which estimates the same spread


def auc_estimate(
    clicked: Labels, scores: Floats, users: Keys, weights: Floats | None = None
) -> Estimate | None:
    """`weights` say how much each clicked row counts."""
    if not has_both_classes(clicked):
        return None
    return _resampled(clicked, placements(clicked, scores, weights), users, weights)


def auc_difference(
    clicked: Labels, scores: Floats, base_scores: Floats, users: Keys, weights: Floats | None = None
) -> Estimate | None:
    """The AUC of `scores` less that of `base_scores`, paired on the same impressions."""
    if not has_both_classes(clicked):
        return None
    lead = placements(clicked, scores, weights) - placements(clicked, base_scores, weights)
    return _resampled(clicked, lead, users, weights)


def mean_difference(values: Floats, base_values: Floats, users: Keys) -> Estimate:
    """Paired, with one-sided 99% bounds: the gate reads several of these, and any one can refuse a model."""
    differences = values - base_values
    value = float(differences.mean())
    return _with_bounds(value, (differences - value) / len(differences), users, tail=0.01)


def _resampled(clicked: Labels, placement: Floats, users: Keys, weights: Floats | None) -> Estimate:
    counted = clicked * (1.0 if weights is None else weights.astype(np.float64))
    value = float(np.average(placement, weights=counted))
    influence = (placement - value) * np.where(clicked, counted / counted.sum(), 1 / (~clicked).sum())
    return _with_bounds(value, influence, users, tail=0.05)


def _with_bounds(value: float, influence: Floats, users: Keys, tail: float) -> Estimate:
    distinct, groups = np.unique(users, return_inverse=True)
    if len(distinct) < _FEWEST_USERS:
        groups = np.arange(len(users))
    by_group = np.bincount(groups % _MOST_GROUPS, weights=influence)
    draws = np.random.default_rng(0).integers(len(by_group), size=(_RESAMPLES, len(by_group)))
    low, high = value + np.quantile(by_group[draws].sum(axis=1), [tail, 1 - tail])
    return Estimate(value=value, low=low, high=high)

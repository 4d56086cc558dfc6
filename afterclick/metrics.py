"""Ranking and calibration metrics over arrays of labels and scores. Undefined figures are None."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.bool_]
Floats = NDArray[np.floating]
Keys = NDArray[np.integer]

_SMALLEST_PROBABILITY = 1e-7
_CALIBRATION_BINS = 10


def sigmoid(logits: Floats) -> Floats:
    """Never exactly 0, even in float32."""
    odds_against: Floats = np.exp(np.minimum(-logits, 80))
    return 1 / (1 + odds_against)


def has_both_classes(clicked: Labels) -> bool:
    return bool(clicked.any() and not clicked.all())


def _counts_by_score(clicked: Labels, scores: Floats) -> tuple[Keys, Keys, Keys]:
    """Each row's rank among the distinct scores, and the clicked and unclicked rows at each rank."""
    distinct, level = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(level[rows], minlength=len(distinct)) for rows in (clicked, ~clicked))
    return level, positives, negatives


def placements(clicked: Labels, scores: Floats, weights: Floats | None = None) -> Floats:
    """For each row, the share of the other class against which it is ordered rightly; ties count half.

    `weights` say how much each clicked row counts.
    """
    level, positives, negatives = _counts_by_score(clicked, scores)
    if weights is not None:
        positives = np.bincount(level, weights * clicked)
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.asarray(np.where(clicked, negatives_below[level], positives_above[level]))


def auc(clicked: Labels, scores: Floats) -> float | None:
    """The chance that a clicked impression outscores an unclicked one."""
    return float(placements(clicked, scores)[clicked].mean()) if has_both_classes(clicked) else None


def grouped_auc(clicked: Labels, scores: Floats, groups: Keys) -> float | None:
    """The plain mean of the AUC within each group that has both classes."""
    if not has_both_classes(clicked):
        return None
    order = np.lexsort((scores, groups))
    clicked, scores, groups = clicked[order], scores[order], groups[order]
    opens_group = np.r_[True, groups[1:] != groups[:-1]]
    opens_tie = opens_group | np.r_[True, scores[1:] != scores[:-1]]
    group, tie = np.cumsum(opens_group) - 1, np.cumsum(opens_tie) - 1
    tie_rank = np.flatnonzero(opens_tie) + (np.bincount(tie) + 1) / 2
    rank = tie_rank[tie] - np.flatnonzero(opens_group)[group]

    positives = np.bincount(group, weights=clicked)
    pairs = positives * (np.bincount(group) - positives)
    wins = np.bincount(group, weights=rank * clicked) - positives * (positives + 1) / 2
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else None


def log_loss(clicked: Labels, scores: Floats) -> float | None:
    likelihood = np.where(clicked, scores, 1 - scores.astype(np.float64))
    return float(-np.log(likelihood.clip(_SMALLEST_PROBABILITY)).mean()) if len(scores) else None


def relative_improvement(model_auc: float, base_auc: float) -> float | None:
    """The papers' RelaImpr: the gain in AUC above chance."""
    return (model_auc - 0.5) / (base_auc - 0.5) - 1 if base_auc > 0.5 else None


def roc_curve(clicked: Labels, scores: Floats, points: int = 100) -> list[tuple[float, float]]:
    """False and true positive rates, at thresholds spread evenly along the curve."""
    if not has_both_classes(clicked):
        return []
    _, positives, negatives = _counts_by_score(clicked, scores)
    false_rate, true_rate = (np.r_[0, np.cumsum(n[::-1])] / n.sum() for n in (negatives, positives))
    kept = np.unique(np.searchsorted(false_rate + true_rate, np.linspace(0, 2, points)))
    return list(zip(false_rate[kept].tolist(), true_rate[kept].tolist(), strict=True))


def calibration_bins(clicked: Labels, scores: Floats) -> tuple[Keys, Floats, Floats]:
    """Impressions, predicted clicks and observed clicks, in quantile bins of the score."""
    quantiles = np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
    edges = np.quantile(scores, quantiles) if len(scores) else np.empty(0)
    _, index, impressions = np.unique(np.searchsorted(edges, scores), return_inverse=True, return_counts=True)
    predicted, observed = (np.bincount(index, weights=w).astype(np.float64) for w in (scores, clicked))
    return impressions, predicted, observed


def calibration_error(clicked: Labels, scores: Floats) -> float | None:
    """How far predicted clicks miss observed ones, bin by bin, as a share of all clicks.

    Each bin is allowed one standard deviation of chance, or a small test set would look miscalibrated.
    """
    if not clicked.any():
        return None
    impressions, predicted, observed = calibration_bins(clicked, scores)
    chance = np.sqrt(predicted * (1 - predicted / impressions))
    return float((np.abs(predicted - observed) - chance).clip(0).sum() / observed.sum())

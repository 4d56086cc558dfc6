"""Lifts with intervals that may be read at any time, and the check on the sizes of the arms.

Users are the unit, because one user's impressions are correlated. tea-tasting does the delta method and
CUPED; we widen its intervals into a confidence sequence.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from tea_tasting import RatioOfMeans
from tea_tasting.aggr import Aggregates

from afterclick.experiments.metrics import Metric
from afterclick.experiments.results import Lift, SampleRatio

ALPHA = 0.05
MISMATCH_BELOW = 0.001
# The number of users, in two equal arms together, at which the intervals are at their tightest.
TUNED_FOR_USERS = 2_000
# The normal approximation needs about this many users with a click, an order and so on in each arm.
MIN_CONTRIBUTORS = 30

_FLOOR = 1e-9
_ONE_SIGMA = math.erf(1 / math.sqrt(2))

Column = NDArray[np.float64]


class Sample(NamedTuple):
    """One arm's sums by name, each with a value per user."""

    during: Mapping[str, Column]
    before: Mapping[str, Column]  # from before the study began, for CUPED


def estimate_lift(metric: Metric, control: Sample, treatment: Sample, alpha: float = ALPHA) -> Lift | None:
    """The treatment's relative change over the control, or None where there is too little data."""
    arms = (control, treatment)
    sizes = [len(arm.during[metric.numerator]) for arm in arms]
    if readiness(metric, control, treatment) < 1:
        return None
    sums = {"numer": metric.numerator} | ({"denom": metric.denominator} if metric.denominator else {})
    columns = [{role: arm.during[name] for role, name in sums.items()} for arm in arms]
    contributors = [np.count_nonzero(arm["numer"]) for arm in columns]
    if not contributors[0] or (metric.denominator and not all(arm["denom"].any() for arm in columns)):
        return None

    with_history = min(np.count_nonzero(arm.before[name]) for arm in arms for name in sums.values())
    if min(with_history, *contributors) >= MIN_CONTRIBUTORS:
        for arm, chosen in zip(arms, columns, strict=True):
            chosen.update({f"{role}_covariate": arm.before[name] for role, name in sums.items()})
    test = RatioOfMeans(**{role: role for role in columns[0]}, use_t=False, confidence_level=_ONE_SIGMA)
    with np.errstate(all="ignore"):
        result = test.analyze_aggregates(*map(_aggregate, columns))
    if not result.control > 0:
        return None

    sigmas = sequential_bound(4 / sum(1 / size for size in sizes), alpha)
    # The interval spans two: one on the difference, which a single huge order cannot make significant, and
    # one on the logarithm of the ratio, which allows for the uncertainty in the control.
    lift = max(-1.0, result.rel_effect_size)
    margin = sigmas * (result.effect_size_ci_upper - result.effect_size) / result.control
    factor = ((1 + result.rel_effect_size_ci_upper) / (1 + lift)) ** sigmas if lift > -1 else 1
    low = max(-1.0, min(lift - margin, (1 + lift) / factor - 1))
    high = max(lift + margin, (1 + lift) * factor - 1)
    return Lift(lift=lift, low=low, high=high) if math.isfinite(high) else None


def readiness(metric: Metric, control: Sample, treatment: Sample) -> float:
    """The share that the arms have of the data that an interval needs."""
    columns = [arm.during[metric.numerator] for arm in (control, treatment)]
    sizes = [len(column) for column in columns]
    # Judged on both arms together, so that a treatment which loses all its clicks is still caught.
    contributors = sum(int(np.count_nonzero(column)) for column in columns)
    return contributors * min(sizes) / (MIN_CONTRIBUTORS * max(1, sum(sizes)))


def sequential_bound(users: float, alpha: float) -> float:
    """How many standard errors wide an interval must be to hold at every look at once.

    This is the asymptotic confidence sequence that GrowthBook uses for sequential tests.
    """
    tuning = (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / TUNED_FOR_USERS
    information = users * tuning
    return math.sqrt(2 * (information + 1) / information * math.log(math.sqrt(information + 1) / alpha))


def check_sample_ratio(users: Sequence[int], shares: Sequence[float]) -> SampleRatio:
    """A chi-squared test of whether the arms hold the numbers of users that they should."""
    expected = np.array(shares) / sum(shares) * sum(users)
    if expected.min() < 5:  # too few for the test
        return SampleRatio(p_value=None, mismatch=False)
    p_value = float(stats.chisquare(users, expected).pvalue)
    return SampleRatio(p_value=p_value, mismatch=p_value < MISMATCH_BELOW)


def _aggregate(columns: Mapping[str, Column]) -> Aggregates:
    size = len(columns["numer"])
    means = {name: float(column.mean()) for name, column in columns.items()}
    centred = {name: column - means[name] for name, column in columns.items()}

    def covariance(left: str, right: str) -> float:
        return float(centred[left] @ centred[right]) / (size - 1)

    # A ratio can be the same for everyone, as ROI is under a flat commission. Without a floor, rounding
    # errors would then make its variance negative, or pass for an effect.
    variances = {name: covariance(name, name) * (1 + _FLOOR) + _FLOOR * means[name] ** 2 for name in columns}
    return Aggregates(size, means, variances, {pair: covariance(*pair) for pair in combinations(columns, 2)})

"""Lifts with intervals that may be read at any time, and the check on the sizes of the arms.

Users are the unit, because one user's impressions are correlated. tea-tasting does the delta method.
We adjust its moments by CUPED, and widen the interval into a confidence sequence.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln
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
_LARGEST_EXPONENT = 700  # that a float can take
# The sample-ratio test's prior has this many users in the smallest arm, so it expects faults of about 10%.
_PRIOR_USERS = 50

Column = NDArray[np.float64]
Sums = Mapping[str, Column]


class Sample(NamedTuple):
    """One arm's sums by name, each with a value per user."""

    during: Sums
    before: Sums  # from before the study began, for CUPED


def estimate_lift(metric: Metric, control: Sample, treatment: Sample, alpha: float = ALPHA) -> Lift | None:
    """The treatment's relative change over the control, or None where there is too little data."""
    arms = (control, treatment)
    sizes = [len(arm.during[metric.numerator]) for arm in arms]
    if readiness(metric, control, treatment) < 1:
        return None
    sums = dict(zip(("numer", "denom"), metric.sums, strict=False))
    columns = [{role: arm.during[name] for role, name in sums.items()} for arm in arms]
    contributors = [np.count_nonzero(arm["numer"]) for arm in columns]
    if not contributors[0] or (metric.denominator and not all(arm["denom"].any() for arm in columns)):
        return None

    with_history = min(np.count_nonzero(arm.before[name]) for arm in arms for name in sums.values())
    if min(with_history, *contributors) >= MIN_CONTRIBUTORS:
        for arm, chosen in zip(arms, columns, strict=True):
            chosen.update({f"{role}_covariate": arm.before[name] for role, name in sums.items()})
    (base, base_variance), (mean, variance) = _adjusted_means(*map(_aggregate, columns))
    if not base > 0:
        return None

    sigmas = sequential_bound(4 / sum(1 / size for size in sizes), alpha)
    # The interval spans two: one on the difference, which a single huge order cannot make significant, and
    # one on the logarithm of the ratio, which allows for the uncertainty in the control.
    lift = max(-1.0, mean / base - 1)
    margin = sigmas * math.sqrt(base_variance + variance) / base
    log_margin = sigmas * math.sqrt(base_variance / base**2 + variance / mean**2) if mean > 0 else 0
    if log_margin > _LARGEST_EXPONENT:
        return None
    factor = math.exp(log_margin)
    low = max(-1.0, min(lift - margin, (1 + lift) / factor - 1))
    return Lift(lift=lift, low=low, high=max(lift + margin, (1 + lift) * factor - 1))


def readiness(metric: Metric, control: Sample, treatment: Sample) -> float:
    """The share that the arms have of the data that an interval needs."""
    sizes = [len(arm.during[metric.numerator]) for arm in (control, treatment)]
    # Judged on both arms together, so that a treatment which loses all its clicks is still caught.
    contributors = min(
        sum(int(np.count_nonzero(arm.during[name])) for arm in (control, treatment)) for name in metric.sums
    )
    return contributors * min(sizes) / (MIN_CONTRIBUTORS * max(1, sum(sizes)))


def sequential_bound(users: float, alpha: float) -> float:
    """How many standard errors wide an interval must be to hold at every look at once.

    This is the asymptotic confidence sequence that GrowthBook uses for sequential tests.
    """
    tuning = (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / TUNED_FOR_USERS
    information = users * tuning
    return math.sqrt(2 * (information + 1) / information * math.log(math.sqrt(information + 1) / alpha))


def check_sample_ratio(users: Sequence[int], shares: Sequence[float]) -> SampleRatio:
    """Whether the arms hold the numbers of users that they should.

    The p-value is one over the Bayes factor of a Dirichlet prior against the planned shares. Under those
    shares that factor is a martingale, so it ever passes 1/p with probability at most p.
    """
    counts, planned = np.array(users), np.array(shares) / sum(shares)
    if planned.min() * counts.sum() < 5:  # too few to say anything
        return SampleRatio(p_value=None, mismatch=False)
    prior = _PRIOR_USERS * planned / planned.min()
    log_factor = _log_beta(prior + counts) - _log_beta(prior) - float(counts @ np.log(planned))
    p_value = math.exp(-max(0.0, log_factor))
    return SampleRatio(p_value=p_value, mismatch=p_value < MISMATCH_BELOW)


def _log_beta(values: Column) -> float:
    return float(gammaln(values).sum() - gammaln(values.sum()))


def _adjusted_means(control: Aggregates, treatment: Aggregates) -> list[tuple[float, float]]:
    """Each arm's metric, less what its users' past predicts, and the variance of that estimate.

    A ratio's past is its two sums apart, and not their ratio. That tells returning shoppers from ids
    that are seen once, which a crawler can supply by the thousand.
    """
    both = control + treatment
    denom = "denom" if "denom" in both.mean_ else None  # to tea-tasting, None is 1 for everyone
    past = [name for name in both.mean_ if name.endswith("_covariate")]

    def covariances(users: Aggregates) -> tuple[Column, Column]:
        among = [
            users.var(left) if left == right else users.cov(left, right) for left in past for right in past
        ]
        with_metric = [users.ratio_cov("numer", denom, name, None) for name in past]
        return np.reshape(among, (len(past), len(past))), np.array(with_metric)

    slopes = np.linalg.lstsq(*covariances(both))[0]

    def adjust(arm: Aggregates) -> tuple[float, float]:
        among, with_metric = covariances(arm)
        mean = arm.mean("numer") / arm.mean(denom) - slopes @ [arm.mean(x) - both.mean(x) for x in past]
        variance = arm.ratio_var("numer", denom) + slopes @ among @ slopes - 2 * slopes @ with_metric
        return float(mean), max(0.0, float(variance)) / arm.count()

    return [adjust(control), adjust(treatment)]


def _aggregate(columns: Sums) -> Aggregates:
    size = len(columns["numer"])
    means = {name: float(column.mean()) for name, column in columns.items()}
    centred = {name: column - means[name] for name, column in columns.items()}

    def covariance(left: str, right: str) -> float:
        return float(centred[left] @ centred[right]) / (size - 1)

    # A ratio can be the same for everyone, as ROI is under a flat commission. Without a floor, rounding
    # errors would then make its variance negative, or pass for an effect.
    variances = {name: covariance(name, name) * (1 + _FLOOR) + _FLOOR * means[name] ** 2 for name in columns}
    return Aggregates(size, means, variances, {pair: covariance(*pair) for pair in combinations(columns, 2)})

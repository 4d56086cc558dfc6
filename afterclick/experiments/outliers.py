"""Bounds each user's say in a study. Nothing here is told a user's arm, so it cannot favour one.

Both bounds are multiples of what a heavy user does. Traffic far beyond that is a robot's, and is set aside.
Spending is only ever capped: a model may really win large orders, and they should count in its favour.
"""

import math

import numpy as np
from numpy.typing import NDArray

from afterclick.experiments.statistics import MIN_CONTRIBUTORS, Column, Sums

CAP = 5
SET_ASIDE = 10
TRAFFIC = ("impressions", "clicks")

Mask = NDArray[np.bool_]


def find_bots(sums: Sums) -> Mask:
    """The crawlers and click bots among users with these `TRAFFIC` sums."""
    crawlers, click_bots = (sums[name] > SET_ASIDE * _heavy_use(sums, name) for name in TRAFFIC)
    return crawlers | click_bots


def cap(sums: Sums) -> dict[str, Column]:
    """The sums, winsorised. Clicks must be among them."""
    return {name: np.minimum(column, CAP * _heavy_use(sums, name)) for name, column in sums.items()}


def _heavy_use(sums: Sums, name: str) -> float:
    """The value at rank 2√n from the top, among the n users who have any.

    Fewer outliers than that cannot raise it far. It moves out into the tail as a study grows, so the
    bounds leave more of the tail alone once a single user matters less.
    """
    counted = sums[name] > 0
    clickers = counted & (sums["clicks"] > 0)
    if name.endswith("impressions") and np.count_nonzero(clickers) >= MIN_CONTRIBUTORS:
        # So that no number of crawlers can raise it, nor lower it by taking a new id for each request.
        counted = clickers
    values = sums[name][counted]
    if len(values) < MIN_CONTRIBUTORS:
        return math.inf
    rank = round(2 * math.sqrt(len(values)))
    return float(np.partition(values, -rank)[-rank])

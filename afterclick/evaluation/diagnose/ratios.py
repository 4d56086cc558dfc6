"""Statistics of the ratio between two click rates, over many users."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

BUCKET_WIDTH, LARGEST_BUCKET = 0.5, 4.0  # in log2 of the ratio
BUCKET_CENTRES = np.arange(-LARGEST_BUCKET, LARGEST_BUCKET + BUCKET_WIDTH / 2, BUCKET_WIDTH)

# To count, a spread must be beyond chance and also large enough to act on. Among enough users the first
# always holds, because no two of them are shown quite the same items.
SIGNIFICANCE, MATERIAL_SPREAD = 0.01, 1.25


class Tallies(NamedTuple):
    """For each user: impressions and clicks inside the trigger's category, and outside it."""

    relevant: Counts
    relevant_clicks: Counts
    diverse: Counts
    diverse_clicks: Counts

    @property
    def clicks(self) -> Counts:
        return self.relevant_clicks + self.diverse_clicks

    @property
    def impressions(self) -> Counts:
        return self.relevant + self.diverse

    @property
    def saw_both(self) -> NDArray[np.bool_]:
        """Whether a user has a ratio at all."""
        return (self.relevant > 0) & (self.diverse > 0)

    def where(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(*(counts[mask] for counts in self))

    def shuffled(self, random: np.random.Generator) -> Self:
        """As if each user's click labels had been shuffled among their impressions."""
        drawn = random.hypergeometric(self.relevant, self.diverse, self.clicks)
        return self._replace(relevant_clicks=drawn, diverse_clicks=self.clicks - drawn)


@dataclass(frozen=True)
class RatioHistogram:
    users: list[int]  # for each of BUCKET_CENTRES; the outer two also hold all that lies beyond them
    zero: int  # clicked only diverse items
    infinite: int  # clicked only relevant items
    undefined: int  # clicked nothing

    @classmethod
    def of(cls, tallies: Tallies) -> Self:
        tallies = tallies.where(tallies.saw_both)
        relevant, diverse = tallies.relevant_clicks > 0, tallies.diverse_clicks > 0
        both = tallies.where(relevant & diverse)
        ratios = np.log2(both.relevant_clicks / both.relevant) - np.log2(both.diverse_clicks / both.diverse)
        buckets = np.rint((ratios.clip(-LARGEST_BUCKET, LARGEST_BUCKET) + LARGEST_BUCKET) / BUCKET_WIDTH)
        users = np.bincount(buckets.astype(int), minlength=len(BUCKET_CENTRES)).tolist()
        return cls(
            users, *(int(m.sum()) for m in (~relevant & diverse, relevant & ~diverse, ~relevant & ~diverse))
        )


@dataclass(frozen=True)
class Spread:
    factor: float  # one standard deviation of the true odds ratios, once chance is taken out
    p_value: float  # of Cochran's Q, against their being all the same
    found: bool

    @property
    def beyond_chance(self) -> bool:
        return self.p_value < SIGNIFICANCE

    @classmethod
    def of(cls, log_ratios: Floats, weights: Floats) -> Self:
        """DerSimonian and Laird's estimate. Each weight is one over its estimate's variance."""
        if len(weights) < 2:
            return cls(1.0, 1.0, False)
        q = np.sum(weights * (log_ratios - np.average(log_ratios, weights=weights)) ** 2)
        freedom = len(weights) - 1
        variance = max(0.0, (q - freedom) / (weights.sum() - np.sum(weights**2) / weights.sum()))
        factor, p_value = float(np.exp(np.sqrt(variance))), float(stats.chi2.sf(q, freedom))
        return cls(factor, p_value, p_value < SIGNIFICANCE and factor >= MATERIAL_SPREAD)


@dataclass(frozen=True)
class CommonRatio:
    """The odds ratio that users share, and how far they stray from it."""

    log_odds: float
    variance: float
    spread: Spread

    @classmethod
    def of(cls, tallies: Tallies) -> Self | None:
        """None when there is nothing to compare: no clicks, or clicks of only one kind."""
        tallies = tallies.where(
            tallies.saw_both & (tallies.clicks > 0) & (tallies.clicks < tallies.impressions)
        )

        def surplus(log_odds: float) -> float:
            return float(np.sum(tallies.relevant_clicks - _expected_clicks(tallies, log_odds)))

        if not surplus(-10) > 0 > surplus(10):
            return None
        log_odds = float(optimize.brentq(surplus, -10, 10))
        # As in Breslow and Day's test, each user's clicks are set against what the common ratio gives them.
        relevant = _expected_clicks(tallies, log_odds)
        diverse = tallies.clicks - relevant
        cells = np.stack([relevant, diverse, tallies.relevant - relevant, tallies.diverse - diverse])
        # The first factor matters within a category, where a user may have only a few impressions.
        weights = tallies.impressions / (tallies.impressions - 1) / np.sum(1 / cells, axis=0)
        spread = Spread.of((tallies.relevant_clicks - relevant) / weights, weights)
        variance = (1 + np.log(spread.factor) ** 2 * np.sum(weights**2) / weights.sum()) / weights.sum()
        return cls(log_odds, float(variance), spread)


def _expected_clicks(tallies: Tallies, log_odds: float) -> Floats:
    """How many of each user's clicks would be relevant at this odds ratio: the root of a quadratic."""
    odds, clicks = np.exp(log_odds), tallies.clicks
    b = tallies.diverse - clicks + odds * (tallies.relevant + clicks)
    c = odds * tallies.relevant * clicks
    return np.asarray(2 * c / (b + np.sqrt(b * b + 4 * (1 - odds) * c)))

"""Click rates, smoothed towards a prior so that a few impressions do not look certain."""

from afterclick.features.facts import Counts, Exposure, RequestFacts
from afterclick.features.native.compiled import inlined

PRIOR_CLICKS = 2.0  # a prior weighs as much as the impressions that would earn this many clicks


@inlined
def shop_rate(request: RequestFacts) -> float:
    """The click rate of all items, ever."""
    return (request.shop.ever.attributed_clicks + 1) / (request.shop.ever.impressions + 10)


@inlined
def relative_rate(counts: Counts | Exposure, prior: float) -> float:
    """The smoothed click rate over its prior, which keeps its meaning as the shop's own rate drifts."""
    return (counts.attributed_clicks + PRIOR_CLICKS) / (counts.impressions * prior + PRIOR_CLICKS)

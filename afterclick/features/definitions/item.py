"""The candidate across all users. Counts are shares of the whole shop's, so they hold as the log grows."""

from afterclick.features.definitions.rates import relative_rate, shop_rate
from afterclick.features.definitions.registry import candidate_feature
from afterclick.features.facts import CandidateFacts, RequestFacts

_WINDOW_NAMES = {
    "latest": "in the last refresh interval",
    "30m": "in the last 30 minutes",
    "3h": "in the last 3 hours",
    "1d": "in the last day",
    "ever": "ever",
}


def _declare_for_window(window: int, suffix: str, when: str) -> None:
    @candidate_feature(
        version=1, name=f"impression_share_{suffix}", meaning=f"Its share of impressions {when}."
    )
    def impression_share(request: RequestFacts, candidate: CandidateFacts) -> float:
        return candidate.item.counts[window].impressions / (request.shop[window].impressions + 1)

    @candidate_feature(version=1, name=f"click_share_{suffix}", meaning=f"Its share of clicks {when}.")
    def click_share(request: RequestFacts, candidate: CandidateFacts) -> float:
        return candidate.item.counts[window].clicks / (request.shop[window].clicks + 1)

    @candidate_feature(
        version=1, name=f"click_rate_{suffix}", meaning=f"Its click rate {when}, over the shop's."
    )
    def click_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
        ever = shop_rate(request)
        return relative_rate(candidate.item.counts[window], ever * relative_rate(request.shop[window], ever))


for _window, _names in enumerate(_WINDOW_NAMES.items()):
    _declare_for_window(_window, *_names)


@candidate_feature(version=1)
def click_share_7d(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of clicks today and in the 7 days before, in UTC."""
    return candidate.item.counts.week.clicks / (request.shop.week.clicks + 1)


@candidate_feature(version=1)
def click_share_30d(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of clicks today and in the 30 days before, in UTC."""
    return candidate.item.counts.month.clicks / (request.shop.month.clicks + 1)


@candidate_feature(version=1)
def impressions(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often it has been shown."""
    return candidate.item.counts.ever.impressions


@candidate_feature(version=1)
def item_age(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Seconds from the refresh that first counted it to the last refresh."""
    return candidate.item.first_age


@candidate_feature(version=1)
def item_idle(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Seconds from the refresh that last counted it to the last refresh."""
    return candidate.item.last_age


@candidate_feature(version=1)
def conversion_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its carts and purchases, over its clicks plus 10."""
    return candidate.item.conversions / (candidate.item.counts.ever.clicks + 10)


@candidate_feature(version=1)
def price(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its price in the catalogue."""
    return candidate.price


@candidate_feature(version=1)
def attribute_click_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The click rate of items with its attribute, over the shop's."""
    return relative_rate(candidate.item.attribute, shop_rate(request))


@candidate_feature(version=1)
def brand_click_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The click rate of items of its brand, over the shop's."""
    return relative_rate(candidate.item.brand, shop_rate(request))

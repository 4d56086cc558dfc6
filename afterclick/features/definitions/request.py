"""The request, its user and the shop: what all its candidates share."""

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
from afterclick.features.definitions.rates import relative_rate, shop_rate
from afterclick.features.definitions.registry import request_feature
from afterclick.features.facts import RequestFacts
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array, inlined


@request_feature(version=1)
def has_trigger(request: RequestFacts) -> float:
    """1 if there is a trigger."""
    return request.trigger != NO_KEY


@request_feature(version=1)
def trigger_links(request: RequestFacts) -> float:
    """Links from the trigger to any item."""
    return request.trigger_links.forward


@request_feature(version=1)
def trigger_shown_age(request: RequestFacts) -> float:
    """Seconds since the user was last shown the trigger, which stands in for when they clicked it."""
    shown = _last_shown_trigger(request)
    return (request.now - request.user.shown[shown].time) / SECOND if shown >= 0 else np.nan


@request_feature(version=1)
def shown_since_trigger(request: RequestFacts) -> float:
    """Impressions that the user has had since then."""
    shown = _last_shown_trigger(request)
    return _count_since(request.user.shown, request.user.shown[shown].time + 1) if shown >= 0 else np.nan


@request_feature(version=1)
def user_clicks(request: RequestFacts) -> float:
    """All the user's clicks."""
    return request.user.total_clicks


@request_feature(version=1)
def user_impressions(request: RequestFacts) -> float:
    """All the user's impressions."""
    return request.user.total_impressions


@request_feature(version=1)
def user_conversions(request: RequestFacts) -> float:
    """All the user's carts and purchases."""
    return request.user.total_conversions


@request_feature(version=1)
def user_click_rate(request: RequestFacts) -> float:
    """All the user's clicks plus 1, over their impressions plus 3."""
    user = request.user
    return (user.total_clicks + 1) / (user.total_impressions + 3) if len(user.shown) else np.nan


@request_feature(version=1)
def rate_last_5(request: RequestFacts) -> float:
    """The user's click rate over the lists that hold their last 5 impressions."""
    return _recent_rate(request, 5)


@request_feature(version=1)
def rate_last_25(request: RequestFacts) -> float:
    """The user's click rate over the lists that hold their last 25 impressions."""
    return _recent_rate(request, 25)


@request_feature(version=1)
def last_click_age(request: RequestFacts) -> float:
    """Seconds since the user's last click before the trigger."""
    clicks = request.user.clicks
    return (request.now - clicks[-1].time) / SECOND if len(clicks) else np.nan


@request_feature(version=1)
def last_shown_age(request: RequestFacts) -> float:
    """Seconds since the user's last impression."""
    shown = request.user.shown
    return (request.now - shown[-1].time) / SECOND if len(shown) else np.nan


@request_feature(version=1)
def last_list_size(request: RequestFacts) -> float:
    """Items in the last list that the user was shown."""
    shown = request.user.shown
    return _count_since(shown, shown[-1].time) if len(shown) else 0


@request_feature(version=1)
def clicks_30m(request: RequestFacts) -> float:
    """The user's clicks in the last 30 minutes, before the trigger."""
    return _count_since(request.user.clicks, request.now - 30 * MINUTE)


@request_feature(version=1)
def clicks_1d(request: RequestFacts) -> float:
    """The user's clicks in the last day, before the trigger."""
    return _count_since(request.user.clicks, request.now - DAY)


@request_feature(version=1)
def shown_30m(request: RequestFacts) -> float:
    """The user's impressions in the last 30 minutes."""
    return _count_since(request.user.shown, request.now - 30 * MINUTE)


@request_feature(version=1)
def shown_1d(request: RequestFacts) -> float:
    """The user's impressions in the last day."""
    return _count_since(request.user.shown, request.now - DAY)


@request_feature(version=1)
def same_attribute_share(request: RequestFacts) -> float:
    """The share of the user's clicks under a trigger that had that trigger's attribute."""
    paired = similar = 0
    for click in request.user.clicks:
        if click.trigger_attribute != NO_KEY:
            paired += 1
            similar += click.trigger_attribute == click.attribute
    return (similar + 0.5) / (paired + 1) if paired else np.nan


@request_feature(version=1)
def hour_of_day(request: RequestFacts) -> float:
    """Hours since midnight in UTC."""
    return request.now % DAY / HOUR


@request_feature(version=1, name="crowd_impressions")
def shop_impressions(request: RequestFacts) -> float:
    """Impressions of all users in the last 30 minutes."""
    return request.shop.half_hour.impressions


@request_feature(version=1, name="crowd_click_rate")
def shop_click_rate(request: RequestFacts) -> float:
    """The shop's click rate in the last 3 hours, over its rate ever."""
    return relative_rate(request.shop.three_hours, shop_rate(request))


@inlined
def _count_since(events: Array, instant: int) -> int:
    count = 0
    while count < len(events) and events[-count - 1].time >= instant:
        count += 1
    return count


@inlined
def _last_shown_trigger(request: RequestFacts) -> int:
    """Its place among the user's impressions, or -1."""
    place = len(request.user.shown) - 1
    while place >= 0 and request.user.shown[place].item != request.trigger:
        place -= 1
    return place


@inlined
def _recent_rate(request: RequestFacts, impressions: int) -> float:
    shown, clicks = request.user.shown, request.user.clicks
    if not len(shown):
        return np.nan
    since = shown[-min(impressions, len(shown))].time
    count = _count_since(shown, since)
    trigger_was_among_them = shown_since_trigger(request) < count
    return (_count_since(clicks, since) + trigger_was_among_them + 0.5) / (count + 1)

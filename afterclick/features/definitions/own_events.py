"""The candidate, its attribute and its brand in the user's own latest events."""

from afterclick.features.definitions.registry import candidate_feature
from afterclick.features.facts import CandidateFacts, RequestFacts


@candidate_feature(version=1)
def times_clicked(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user clicked it."""
    return candidate.own.clicked.events


@candidate_feature(version=1)
def click_age(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Seconds since the user last clicked it."""
    return candidate.own.clicked.age


@candidate_feature(version=1)
def clicks_since(request: RequestFacts, candidate: CandidateFacts) -> float:
    """At how many instants the user has clicked since then."""
    return candidate.own.clicked.instants_since


@candidate_feature(version=1)
def times_shown(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user was shown it."""
    return candidate.own.shown.events


@candidate_feature(version=1)
def shown_age(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Seconds since the user was last shown it."""
    return candidate.own.shown.age


@candidate_feature(version=1)
def lists_since(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How many lists the user has been shown since then."""
    return candidate.own.shown.instants_since


@candidate_feature(version=1)
def times_converted(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user put it in a cart or bought it."""
    return candidate.own.carted.events + candidate.own.purchased.events


@candidate_feature(version=1)
def times_bought(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user bought it."""
    return candidate.own.purchased.events


@candidate_feature(version=1)
def bought_age(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Seconds since the user last bought it."""
    return candidate.own.purchased.age


@candidate_feature(version=1)
def attribute_clicks(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its attribute's share of the user's clicks."""
    return candidate.own.attribute_clicked.events / (len(request.user.clicks) + 1)


@candidate_feature(version=1)
def attribute_recent_clicks(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The user's clicks on its attribute, each weighing 0.7 of the one after it."""
    return candidate.own.attribute_clicked.recent


@candidate_feature(version=1)
def attribute_shown(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user was shown its attribute."""
    return candidate.own.attribute_shown.events


@candidate_feature(version=1)
def own_attribute_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The user's clicks on its attribute, with the trigger, over what their own click rate predicts."""
    own_rate = (len(request.user.clicks) + 1) / (len(request.user.shown) + 3)
    clicks = candidate.own.attribute_clicked.events + candidate.same_attribute
    return (clicks + 1) / (candidate.own.attribute_shown.events * own_rate + 1)


@candidate_feature(version=1)
def brand_clicks(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user clicked its brand."""
    return candidate.own.brand_clicked.events


@candidate_feature(version=1)
def brand_shown(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often the user was shown its brand."""
    return candidate.own.brand_shown.events


@candidate_feature(version=1)
def price_to_history(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its price over the mean price of the user's clicks."""
    return candidate.price / request.user.mean_price

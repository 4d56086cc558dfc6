"""The candidate beside the trigger and the clicks before it, through what all users did next.

A share of links is over 10 more than there are, so that a source's first few do not look certain.
"""

from afterclick.features.definitions.rates import relative_rate, shop_rate
from afterclick.features.definitions.registry import candidate_feature
from afterclick.features.facts import PRIOR_LINKS, CandidateFacts, RequestFacts


@candidate_feature(version=1)
def is_trigger(request: RequestFacts, candidate: CandidateFacts) -> float:
    """1 if it is the trigger itself."""
    return candidate.is_trigger


@candidate_feature(version=1)
def same_attribute(request: RequestFacts, candidate: CandidateFacts) -> float:
    """1 if it has the trigger's attribute."""
    return candidate.same_attribute


@candidate_feature(version=1)
def same_brand(request: RequestFacts, candidate: CandidateFacts) -> float:
    """1 if it has the trigger's brand."""
    return candidate.same_brand


@candidate_feature(version=1)
def price_to_trigger(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its price over the trigger's."""
    return candidate.price / request.trigger_price


@candidate_feature(version=1)
def pair_impressions(request: RequestFacts, candidate: CandidateFacts) -> float:
    """How often it has been shown under this trigger."""
    return candidate.item.under_trigger.impressions


@candidate_feature(version=1)
def pair_click_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its click rate under this trigger, over its rate under any."""
    usual = shop_rate(request) * relative_rate(request.shop.ever, shop_rate(request))
    own = shop_rate(request) * relative_rate(candidate.item.counts.ever, usual)
    return relative_rate(candidate.item.under_trigger, own)


@candidate_feature(version=1)
def attribute_pair_click_rate(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The click rate of its attribute under triggers with this one's attribute, over the shop's."""
    return relative_rate(candidate.item.attribute_under_trigger, shop_rate(request))


@candidate_feature(version=1)
def links(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Links from the trigger to it."""
    return candidate.graph.from_trigger.forward


@candidate_feature(version=1)
def transition(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the links from the trigger."""
    return candidate.graph.from_trigger.forward / (request.trigger_links.forward + PRIOR_LINKS)


@candidate_feature(version=1)
def transition_lift(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the links from the trigger, over its share of all clicks. Without links it tends to 1."""
    click_share = candidate.item.counts.ever.clicks / (request.shop.ever.clicks + 1) + 1e-9
    lifted = candidate.graph.from_trigger.forward / click_share
    return (lifted + PRIOR_LINKS) / (request.trigger_links.forward + PRIOR_LINKS)


@candidate_feature(version=1)
def adjacent(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the clicks that came straight after the trigger."""
    return candidate.graph.from_trigger.adjacent / (request.trigger_links.adjacent + PRIOR_LINKS)


@candidate_feature(version=1, name="reversed")
def reversed_transition(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the links that end at the trigger."""
    return candidate.graph.from_trigger.backward / (request.trigger_links.backward + PRIOR_LINKS)


@candidate_feature(version=1)
def complementary(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its attribute's share of the links from the trigger's attribute."""
    return candidate.graph.between_attributes / (request.trigger_links.from_attribute + PRIOR_LINKS)


@candidate_feature(version=1)
def popularity(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the links from the trigger's attribute."""
    return candidate.graph.from_trigger.from_attribute / (request.trigger_links.from_attribute + PRIOR_LINKS)


@candidate_feature(version=1)
def last_transition(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its share of the links from the click before the trigger."""
    return candidate.graph.from_history.newest


@candidate_feature(version=1)
def history_transition(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its mean share of the links from each past click, recent clicks weighing most."""
    return candidate.graph.from_history.forward


@candidate_feature(version=1)
def history_reversed(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its mean share of the links that end at each past click, recent clicks weighing most."""
    return candidate.graph.from_history.backward


@candidate_feature(version=1)
def history_lift(request: RequestFacts, candidate: CandidateFacts) -> float:
    """The mean, over the past clicks, of the logarithm of its `transition_lift` from each."""
    return candidate.graph.from_history.log_lift


@candidate_feature(version=1)
def history_popularity(request: RequestFacts, candidate: CandidateFacts) -> float:
    """Its mean share of the links from each past click's attribute, recent clicks weighing most."""
    return candidate.graph.from_history.from_attribute

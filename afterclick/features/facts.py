"""What is known of a request and of each candidate. `lookups` finds it, and `definitions` reads it.

Counts across users are as of the last refresh. Instants are in microseconds, and ages in seconds.
"""

from typing import NamedTuple

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE
from afterclick.features.native.compiled import Array

# Counts change once a refresh, so the shortest window is always the last interval.
WINDOWS = (1, 30 * MINUTE, 3 * HOUR, DAY)
LONG_WINDOWS = (7 * DAY, 30 * DAY)  # before the last midnight in UTC, as older counts are kept by day

RECENCY = 0.7  # each of a user's clicks weighs this much less than the one after it
PRIOR_LINKS = 10.0  # added to a source's links, so that its first few do not look certain

# One of a user's own events. Ids are keys, NO_KEY where there is none, and a missing price is NaN.
PAST_EVENT = np.dtype(
    [
        ("time", np.int64),
        ("item", np.int64),
        ("attribute", np.int64),
        ("trigger_attribute", np.int64),
        ("price", np.float64),
    ]
)


class Counts(NamedTuple):
    impressions: int
    attributed_clicks: int  # those on an impression, which alone count in a click rate
    clicks: int


class CountsByWindow(NamedTuple):
    """One for each of WINDOWS, one for all time, and one for each of LONG_WINDOWS."""

    latest: Counts
    half_hour: Counts
    three_hours: Counts
    day: Counts
    ever: Counts
    week: Counts
    month: Counts


class Exposure(NamedTuple):
    """How often something was shown, and clicked when shown."""

    impressions: int
    attributed_clicks: int


class Links(NamedTuple):
    """Edges of the relation graph from the trigger. Each click is linked to its user's next four."""

    forward: int
    adjacent: int  # those forward links that join a click to the very next
    backward: int  # links that end at the trigger
    from_attribute: int  # links from any item with the trigger's attribute


class UserFacts(NamedTuple):
    """Clicks on the trigger at the end of the history race the request, so `clicks` leaves them out."""

    shown: Array  # the latest impressions as PAST_EVENT, newest last
    clicks: Array  # the latest clicks, likewise
    total_impressions: float  # ever
    total_clicks: float  # ever, with one for the trigger
    total_conversions: float  # carts and purchases, ever
    mean_price: float  # of `clicks` that have one


class RequestFacts(NamedTuple):
    now: int
    trigger: int  # its key, or NO_KEY
    trigger_price: float
    user: UserFacts
    shop: CountsByWindow  # over all items
    trigger_links: Links  # to all items


class ItemFacts(NamedTuple):
    """A candidate, across all users."""

    counts: CountsByWindow
    conversions: int
    first_age: float  # of the end of the interval in which it was first counted; NaN if it never was
    last_age: float  # and last counted
    attribute: Exposure  # of all items with its attribute
    brand: Exposure
    under_trigger: Exposure  # in requests with this trigger
    attribute_under_trigger: Exposure  # of its attribute, in requests with this trigger's attribute


class HistoryLinks(NamedTuple):
    """A candidate's shares of the links from the user's last `features.history` clicks.

    A share is over PRIOR_LINKS more than the click has, and a mean weighs the clicks by RECENCY.
    """

    newest: float  # the share from the newest click
    forward: float  # the mean share
    backward: float  # the same, of links that end at the click
    from_attribute: float  # the same, of links from the click's attribute
    log_lift: float  # the plain mean of ln(share / the candidate's share of all clicks); NaN without clicks


class GraphFacts(NamedTuple):
    from_trigger: Links
    between_attributes: int  # links from the trigger's attribute to the candidate's
    from_history: HistoryLinks


class Tally(NamedTuple):
    """Those of a user's latest events of one kind that match a candidate."""

    events: float
    recent: float  # their sum, each weighed down by RECENCY for every later instant with such an event
    age: float  # of the last; NaN if there is none
    instants_since: float  # how many later instants had an event of this kind; NaN likewise


class OwnFacts(NamedTuple):
    """A candidate, its attribute and its brand in the user's own latest events."""

    shown: Tally
    clicked: Tally
    carted: Tally
    purchased: Tally
    attribute_shown: Tally
    attribute_clicked: Tally
    brand_shown: Tally
    brand_clicked: Tally


class CandidateFacts(NamedTuple):
    price: float  # NaN where there is none
    is_trigger: bool
    same_attribute: bool  # as the trigger; a missing one matches nothing
    same_brand: bool
    item: ItemFacts
    graph: GraphFacts
    own: OwnFacts

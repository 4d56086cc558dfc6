"""The count features. A kernel fills a record by field name, and a model reads it as a row of floats.

Ages are in seconds. NaN means that there is no such thing, such as the age of a click that never happened.
"""

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE

# Counts change once a refresh, so the shortest window is always the last interval.
WINDOWS = {"latest": 1, "30m": 30 * MINUTE, "3h": 3 * HOUR, "1d": DAY}
_SPANS = (*WINDOWS, "ever")
_BY_SPAN = ("impression_share", "click_share", "click_rate")

_PER_CANDIDATE = (
    # The item, across all users
    *(
        "impressions",
        "item_age",
        "item_idle",
        "conversion_rate",
        "price",
        "attribute_click_rate",
        "brand_click_rate",
    ),
    # The item and the trigger
    *("is_trigger", "same_attribute", "same_brand", "price_to_trigger"),
    *("pair_impressions", "pair_click_rate", "attribute_pair_click_rate"),
    *("links", "transition", "transition_lift", "adjacent", "reversed", "complementary", "popularity"),
    # The item and the user's earlier clicks, through the graph
    *("last_transition", "history_transition", "history_reversed", "history_lift", "history_popularity"),
    # The item, its attribute and its brand in the user's own events
    *(
        "times_clicked",
        "click_age",
        "clicks_since",
        "times_shown",
        "shown_age",
        "lists_since",
        "times_converted",
    ),
    *("attribute_clicks", "attribute_recent_clicks", "attribute_shown", "own_attribute_rate"),
    *("brand_clicks", "brand_shown", "price_to_history"),
)

_PER_REQUEST = (
    *("has_trigger", "trigger_links", "trigger_shown_age", "shown_since_trigger"),
    *(
        "user_clicks",
        "user_impressions",
        "user_conversions",
        "user_click_rate",
        "rate_last_5",
        "rate_last_25",
    ),
    *(
        "last_click_age",
        "last_shown_age",
        "last_list_size",
        "clicks_30m",
        "clicks_1d",
        "shown_30m",
        "shown_1d",
    ),
    *("same_attribute_share", "hour_of_day", "crowd_impressions", "crowd_click_rate"),
)

CANDIDATE_RECORD = np.dtype(
    [(name, np.float32, (len(_SPANS),)) for name in _BY_SPAN]
    + [(name, np.float32) for name in _PER_CANDIDATE]
)
REQUEST_RECORD = np.dtype([(name, np.float32) for name in _PER_REQUEST])

COUNTS = (*(f"{name}_{span}" for name in _BY_SPAN for span in _SPANS), *_PER_CANDIDATE)
REQUEST_COUNTS = _PER_REQUEST

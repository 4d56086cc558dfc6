"""The names and columns of the views. Nothing here imports Feast, which takes seconds."""

from typing import NamedTuple

PROJECT = "afterclick"

SOURCE, TARGET, TIME = "source_key", "target_key", "event_timestamp"
USER = "user_id"

USER_EVENTS = "user_events"
USER_HISTORY = "user_history_v3"  # the suffix is the format version of the online rows
ROW = "row"  # that view's one feature


class AggregateView(NamedTuple):
    """Running totals for a source and a target. Each is a hashed id, or the key that stands for any."""

    name: str
    columns: tuple[str, ...]
    description: str


# `attributed_clicks` are the clicks on an impression, so they alone count in a click-through rate.
_RATE = ("impressions", "attributed_clicks")

AGGREGATE_VIEWS = (
    AggregateView("item_stats", (*_RATE, "clicks", "conversions"), "Events on the target item"),
    AggregateView("attribute_stats", _RATE, "Events on items with the target attribute"),
    AggregateView("brand_stats", _RATE, "Events on items of the target brand"),
    AggregateView("trigger_stats", _RATE, "Events on the target item under the source item as trigger"),
    AggregateView("trigger_attribute_stats", _RATE, "The same, between the two items' attributes"),
    AggregateView("transition", ("links", "adjacent", "reversed_links"), "DUIN's relation from item to item"),
    AggregateView("complementary", ("links",), "DUIN's relation from attribute to attribute"),
    AggregateView("popularity", ("links",), "DUIN's relation from attribute to item"),
)

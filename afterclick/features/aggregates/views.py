"""The aggregate views. Each holds running totals for pairs of a source and a target."""

from collections import namedtuple
from typing import NamedTuple

# A source or target is the key of an id, or ANY.
SOURCE, TARGET, TIME = "source_key", "target_key", "event_timestamp"


class AggregateView(NamedTuple):
    name: str
    columns: tuple[str, ...]
    description: str


# Attributed clicks are those on an impression, so they alone count in a click rate.
_EXPOSURE = ("impressions", "attributed_clicks")
_ITEM_COLUMNS, _LINK_COLUMNS = (*_EXPOSURE, "clicks", "conversions"), ("links", "adjacent", "reversed_links")

IMPRESSIONS, ATTRIBUTED_CLICKS, CLICKS, CONVERSIONS = range(len(_ITEM_COLUMNS))
LINKS, ADJACENT, REVERSED = range(len(_LINK_COLUMNS))

AGGREGATE_VIEWS = (
    AggregateView("item_stats", _ITEM_COLUMNS, "Events on the target item"),
    AggregateView("attribute_stats", _EXPOSURE, "Events on items with the target attribute"),
    AggregateView("brand_stats", _EXPOSURE, "Events on items of the target brand"),
    AggregateView("trigger_stats", _EXPOSURE, "Events on the target item under the source item as trigger"),
    AggregateView("trigger_attribute_stats", _EXPOSURE, "The same, between the two items' attributes"),
    AggregateView("transition", _LINK_COLUMNS, "DUIN's relation from item to item"),
    AggregateView("complementary", ("links",), "DUIN's relation from attribute to attribute"),
    AggregateView("popularity", ("links",), "DUIN's relation from attribute to item"),
)

# A CountTable for each view, in a form that a kernel can take.
Views = namedtuple("Views", [view.name for view in AGGREGATE_VIEWS])  # type: ignore[misc]

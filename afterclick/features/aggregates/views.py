"""The aggregate views. Each holds running totals for pairs of a source and a target."""

from collections import namedtuple
from typing import NamedTuple

# A source or target is the key of an id, or ANY.
SOURCE, TARGET, TIME = "source_key", "target_key", "event_timestamp"


class AggregateView(NamedTuple):
    name: str
    # What the keys stand for, as Feast's join keys: item_id, attribute or brand, after "source_" in a source.
    source: str | None  # None where it is always ANY
    target: str
    columns: tuple[str, ...]
    description: str

    @property
    def join_keys(self) -> list[str]:
        return [self.source, self.target] if self.source else [self.target]


# Attributed clicks are those on an impression, so they alone count in a click rate.
_EXPOSURE = ("impressions", "attributed_clicks")
_ITEM_COLUMNS, _LINK_COLUMNS = (*_EXPOSURE, "clicks", "conversions"), ("links", "adjacent", "reversed_links")

IMPRESSIONS, ATTRIBUTED_CLICKS, CLICKS, CONVERSIONS = range(len(_ITEM_COLUMNS))
LINKS, ADJACENT, REVERSED = range(len(_LINK_COLUMNS))

AGGREGATE_VIEWS = (
    AggregateView("item_stats", None, "item_id", _ITEM_COLUMNS, "Events on the item"),
    AggregateView("attribute_stats", None, "attribute", _EXPOSURE, "Events on items with the attribute"),
    AggregateView("brand_stats", None, "brand", _EXPOSURE, "Events on items of the brand"),
    AggregateView(
        "trigger_stats", "source_item_id", "item_id", _EXPOSURE, "Events under the source as trigger"
    ),
    AggregateView(
        "trigger_attribute_stats", "source_attribute", "attribute", _EXPOSURE, "The same, by attribute"
    ),
    AggregateView("transition", "source_item_id", "item_id", _LINK_COLUMNS, "DUIN's item-to-item relation"),
    AggregateView(
        "complementary", "source_attribute", "attribute", ("links",), "DUIN's relation of attributes"
    ),
    AggregateView(
        "popularity", "source_attribute", "item_id", ("links",), "DUIN's attribute-to-item relation"
    ),
)

# A CountTable for each view, in a form that a kernel can take.
Views = namedtuple("Views", [view.name for view in AGGREGATE_VIEWS])  # type: ignore[misc]

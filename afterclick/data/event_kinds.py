"""The kinds of event. The config, the readers, the API, the event log and the histories follow this list."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True, kw_only=True)
class HistoryLimits:
    """How much of one user's events of a kind the features see."""

    kept: int  # the latest, in the user's own history; stored rows depend on it, so it cannot change
    most_per_item: int  # that count in the aggregates
    most_per_day: int


@dataclass(frozen=True, kw_only=True)
class EventKind:
    name: str
    meaning: str  # of its Prometheus counter
    usual_names: str  # what exports call it, for `init`
    history: HistoryLimits | None = None  # None: no feature can see it

    @property
    def plural(self) -> str:
        """The column that counts it."""
        return f"{self.name}s"


# Add a kind at the end: online rows, ledgers and data sets store its place among those with a history.
_KINDS = (
    EventKind(
        name="impression",
        meaning="Recommended items that were seen.",
        usual_names="impression impressions shown exposure view_item_list product_list_viewed list_view",
        history=HistoryLimits(kept=128, most_per_item=1, most_per_day=500),
    ),
    EventKind(
        name="click",
        meaning="Clicks on recommended items.",
        usual_names="""click clicks clicked tap select_item product_clicked product_click item_click
            list_click""",
        history=HistoryLimits(kept=128, most_per_item=2, most_per_day=100),
    ),
    EventKind(
        name="cart",
        meaning="Recommended items put in a cart.",
        usual_names="cart add_to_cart added_to_cart basket add_to_basket product_added",
        history=HistoryLimits(kept=16, most_per_item=1, most_per_day=100),
    ),
    EventKind(
        name="purchase",
        meaning="Purchases of recommended items.",
        usual_names="purchase purchases purchased buy order transaction sale order_completed",
        history=HistoryLimits(kept=16, most_per_item=1, most_per_day=100),
    ),
    EventKind(
        name="refund",
        meaning="Purchases of recommended items that were refunded, in whole or in part.",
        usual_names="refund refunded order_refunded",
    ),
)

EVENT_KINDS = {kind.name: kind for kind in _KINDS}
HISTORY_LIMITS = {kind.name: kind.history for kind in _KINDS if kind.history}
HISTORY_KINDS = tuple(HISTORY_LIMITS)  # in arrays, a kind is its index here

# What may follow a click. One that names no request is credited to its user's last click on the item.
AFTER_CLICK = tuple(name for name in EVENT_KINDS if name not in ("impression", "click", "refund"))

# For pydantic. A type checker cannot read a Literal that is computed.
if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*EVENT_KINDS]

"""What exports commonly call each column and each kind of event, as plain names, likeliest first."""

from afterclick.data.columns import (
    ACCOUNT_NAMES,
    EVENT_COLUMNS,
    ITEM_COLUMNS,
    LINE_VALUE_NAMES,
    VISITOR_NAMES,
)
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.read.names import plain_name


def _names(text: str) -> list[str]:
    return [plain_name(name) for name in text.split()]


VISITORS, ACCOUNTS, LINE_VALUES = map(_names, (VISITOR_NAMES, ACCOUNT_NAMES, LINE_VALUE_NAMES))
COLUMNS = {
    column.name: _names(column.usual_names)
    for column in (*EVENT_COLUMNS.values(), *ITEM_COLUMNS.values())
    if column.usual_names
}
ALL_COLUMNS = {name for names in COLUMNS.values() for name in names}

# The first entry that holds a name decides.
KINDS = {
    **{name: _names(kind.usual_names) for name, kind in EVENT_KINDS.items()},
    "ignore": _names(
        """wishlist fav favorite favourite add_to_wishlist product_added_to_wishlist remove_from_cart
        product_removed view_cart cart_viewed begin_checkout checkout_started checkout_step add_payment_info
        add_shipping_info view_promotion select_promotion"""
    ),
}
PAGE_VIEWS = _names("pv page_view view_item product_view product_viewed detail_view detail")
VIEWS = _names("view views viewed item_view item_viewed seen display")  # of a page, or of a list?

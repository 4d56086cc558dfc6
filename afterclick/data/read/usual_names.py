"""What exports commonly call each column and each kind of event, likeliest first."""

from afterclick.data.read.names import plain_name


def _names(text: str) -> list[str]:
    return [plain_name(name) for name in text.split()]


VISITORS = _names(
    "user_pseudo_id anonymous_id domain_userid visitor_id client_id cookie_id device_id visitor"
)
ACCOUNTS = _names("user_id user customer_id member_id account_id customer uid email customer_email")
LINE_VALUES = _names("value line_total line_value line_amount item_revenue item_total row_total")
OTHER_VALUES = _names(
    """order_value amount total order_total total_price grand_total total_amount purchase_revenue revenue
    event_value sales subtotal"""
)
COLUMNS = {
    "timestamp": _names(
        """timestamp event_time event_timestamp derived_tstamp collector_tstamp datetime time ts created_at
        occurred_at invoice_date order_date event_date date day"""
    ),
    "time_of_day": _names("time_of_day time event_time order_time invoice_time hour clock"),
    "event": _names(
        "event event_type event_name action behavior behaviour behavior_type interaction_type type"
    ),
    "user_id": [*VISITORS, *ACCOUNTS, *_names("session_id session")],
    "item_id": _names(
        """item_id item product_id sku stock_code article_id product lineitem_sku products_id items_id
        item_ids product_ids skus items products"""
    ),
    "request_id": _names("request_id request recommendation_id impression_id list_id item_list_id"),
    "trigger_id": _names("trigger_id trigger trigger_item trigger_item_id"),
    "event_id": _names("event_id message_id"),
    "order_id": _names("order_id transaction_id invoice_no invoice_id invoice order_number"),
    "value": [*LINE_VALUES, *OTHER_VALUES],
    "unit_price": _names("unit_price price lineitem_price item_price"),
    "quantity": _names("quantity qty lineitem_quantity item_quantity"),
    "position": _names("position rank slot item_list_index"),
    "scenario": _names("scenario placement widget"),
    "clicked": _names("clicked click is_click is_clicked clk"),
    "impressions": _names("impression impressions impression_list shown_items"),
    "category": _names("category category_id product_category item_category"),
    "brand": _names("brand brand_id item_brand"),
    "price": _names("price unit_price"),
}
KINDS = {
    "impression": _names(
        "impression impressions shown exposure view_item_list product_list_viewed list_view"
    ),
    "click": _names(
        "click clicks clicked tap select_item product_clicked product_click item_click list_click"
    ),
    "cart": _names("cart add_to_cart added_to_cart basket add_to_basket product_added"),
    "purchase": _names("purchase purchases purchased buy order transaction sale order_completed"),
    "refund": _names("refund refunded order_refunded"),
    "ignore": _names(
        """wishlist fav favorite favourite add_to_wishlist product_added_to_wishlist remove_from_cart
        product_removed view_cart cart_viewed begin_checkout checkout_started checkout_step add_payment_info
        add_shipping_info view_promotion select_promotion"""
    ),
}
PAGE_VIEWS = _names("pv page_view view_item product_view product_viewed detail_view detail")
VIEWS = _names("view views viewed item_view item_viewed seen display")  # of a page, or of a list?

ALL_COLUMNS = {name for names in COLUMNS.values() for name in names}

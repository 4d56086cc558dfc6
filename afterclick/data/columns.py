"""The columns of the events, items and users. The config, the readers and what is stored follow these."""

from afterclick.data.read.columns import MISSING, Column

# Usual names that `init` treats as a group.
VISITOR_NAMES = "user_pseudo_id anonymous_id domain_userid visitor_id client_id cookie_id device_id visitor"
ACCOUNT_NAMES = "user_id user customer_id member_id account_id customer uid email customer_email"
LINE_VALUE_NAMES = "value line_total line_value line_amount item_revenue item_total row_total"


def _by_name(*columns: Column) -> dict[str, Column]:
    return {column.name: column for column in columns}


EVENT_COLUMNS = _by_name(
    Column(
        name="timestamp",
        kind="time",
        required=True,
        missing=MISSING,
        reaches="features",
        over_http=True,
        usual_names="""timestamp event_time event_timestamp derived_tstamp collector_tstamp datetime time ts
            created_at occurred_at invoice_date order_date event_date date day""",
    ),
    Column(
        name="event",
        kind="event",
        required=True,
        missing=MISSING,
        verbatim=True,
        reaches="features",
        over_http=True,
        usual_names="""event event_type event_name action behavior behaviour behavior_type interaction_type
            type""",
    ),
    Column(
        name="user_id",
        kind="id",
        required=True,  # but a cell may be empty, for an anonymous visitor
        reaches="features",
        over_http=True,
        usual_names=f"{VISITOR_NAMES} {ACCOUNT_NAMES} session_id session",
    ),
    Column(
        name="item_id",
        kind="id",
        required=True,
        missing=f"{MISSING} AND NOT _refund",  # a whole order is refunded without naming its items
        reaches="features",
        over_http=True,
        usual_names="""item_id item product_id sku stock_code article_id product lineitem_sku products_id
            items_id item_ids product_ids skus items products""",
    ),
    Column(
        name="request_id",
        kind="id",
        reaches="features",
        over_http=True,
        usual_names="request_id request recommendation_id impression_id list_id item_list_id",
    ),
    # The server takes the trigger from the request id, and the features derive one where there is none.
    Column(
        name="trigger_id",
        kind="id",
        reaches="features",
        usual_names="trigger_id trigger trigger_item trigger_item_id",
    ),
    Column(name="event_id", kind="id", reaches="assembly", over_http=True, usual_names="event_id message_id"),
    Column(
        name="value",
        kind="amount",
        reaches="features",
        over_http=True,
        usual_names=f"""{LINE_VALUE_NAMES} order_value amount total order_total total_price grand_total
            total_amount purchase_revenue revenue event_value sales subtotal""",
    ),
    Column(name="revenue", kind="amount", reaches="features", over_http=True),
    Column(
        name="position",
        kind="position",
        reaches="features",
        over_http=True,
        usual_names="position rank slot item_list_index",
    ),
    Column(
        name="scenario",
        kind="text",
        reaches="features",
        over_http=True,
        usual_names="scenario placement widget",
    ),
    Column(
        name="clicked", kind="flag", reaches="assembly", usual_names="clicked click is_click is_clicked clk"
    ),
    Column(
        name="order_id",
        kind="id",
        over_http=True,
        usual_names="order_id transaction_id invoice_no invoice_id invoice order_number",
    ),
    Column(name="customer_id", kind="id", over_http=True),
    # These only go into the columns above.
    Column(name="personalise", kind="flag", aliases=("personalize",), reaches="reader"),
    Column(
        name="time_of_day",
        kind="text",
        only_mapped=True,
        reaches="reader",
        usual_names="time_of_day time event_time order_time invoice_time hour clock",
    ),
    Column(
        name="unit_price",
        kind="amount",
        only_mapped=True,
        reaches="reader",
        usual_names="unit_price price lineitem_price item_price",
    ),
    Column(
        name="quantity",
        kind="amount",
        only_mapped=True,
        reaches="reader",
        usual_names="quantity qty lineitem_quantity item_quantity",
    ),
    Column(name="order_total", kind="amount", only_mapped=True, reaches="reader"),
    Column(
        name="impressions",
        kind="text",
        only_mapped=True,
        reaches="reader",
        usual_names="impression impressions impression_list shown_items",
    ),
)
HTTP_COLUMNS = {name: column for name, column in EVENT_COLUMNS.items() if column.over_http}

# The aliases are Google Merchant's names, and the usual ones for stock.
ITEM_COLUMNS = _by_name(
    Column(name="item_id", kind="id", required=True, missing=MISSING, reaches="features"),
    Column(
        name="category",
        kind="text",
        aliases=("product_type", "google_product_category"),
        reaches="features",
        usual_names="category category_id product_category item_category",
    ),
    Column(name="brand", kind="text", reaches="features", usual_names="brand brand_id item_brand"),
    Column(name="price", kind="amount", reaches="features", usual_names="price unit_price"),
    Column(
        name="available",
        kind="stock",
        aliases=("availability", "is_available", "in_stock", "is_in_stock", "stock_status"),
        reaches="features",
    ),
    Column(name="title", kind="text"),
    Column(name="description", kind="text"),
    Column(name="group_id", kind="id", aliases=("item_group_id",)),
    Column(name="image_url", kind="text", aliases=("image_link",)),
    Column(name="url", kind="text", aliases=("link",)),
    Column(name="timestamp", kind="time"),
)

USER_COLUMNS = _by_name(Column(name="user_id", kind="id", required=True, missing=MISSING, reaches="features"))

"""The columns of a clean log, whichever file or database it came from."""

import pyarrow as pa

EVENT_KINDS = ("impression", "click", "cart", "purchase")
SPLITS = ("train", "validation", "test")
ALL_SPLITS = (*SPLITS, "refit")  # the last holds real requests too few to evaluate, beside sampled ones
SET_ASIDE = "set_aside"  # impressions that would give their user an outsized share of those

INSTANT = pa.timestamp("us", "UTC")

# Context columns that the config names follow these, as text.
EVENTS = pa.schema(
    [
        ("timestamp", INSTANT),
        ("received_at", INSTANT),  # when our server learnt of it; null in a log from files
        ("requested_at", INSTANT),  # when our server ranked its request; null in a log from files
        ("event", pa.string()),
        ("user_id", pa.string()),  # null for an anonymous visitor
        ("item_id", pa.string()),
        ("request_id", pa.string()),
        ("trigger_id", pa.string()),  # as logged; the features derive one where it is null
        ("value", pa.float64()),
        ("revenue", pa.float64()),
        ("position", pa.int32()),
        ("scenario", pa.string()),
    ]
)

# After assembly, each impression has a request_id of one user, and so has each click that labels one.
ASSEMBLED_EVENTS = pa.schema(
    [
        *EVENTS,
        ("clicked", pa.bool_()),  # an impression's labels; false on other events
        ("purchased", pa.bool_()),
        ("sampled", pa.bool_()),  # an impression that we made up, which no feature may count
        ("split", pa.int8()),  # an impression's index into (*ALL_SPLITS, SET_ASIDE); -1 if it is only history
    ]
)

# What a stored log holds. The features read only the columns above.
STORED_EVENTS = pa.schema([*ASSEMBLED_EVENTS, ("order_id", pa.string()), ("customer_id", pa.string())])

# Refunds are stored apart, since they are no part of anyone's history. One of a whole order has no item.
REFUNDS = pa.schema(
    STORED_EVENTS.field(name)
    for name in ("timestamp", "user_id", "customer_id", "order_id", "item_id", "value")
)

# Every catalogue has these. Its files' other columns follow: `timestamp` as an INSTANT, the rest as text.
ITEMS = pa.schema(
    [
        ("item_id", pa.string()),
        ("category", pa.string()),
        ("brand", pa.string()),
        ("price", pa.float64()),
        ("available", pa.bool_()),
    ]
)

# The columns that the config names follow, as text.
USERS = pa.schema([("user_id", pa.string())])

"""The Arrow schemas of a clean log, whichever file or database it came from."""

from collections.abc import Mapping

import pyarrow as pa

from afterclick.data.columns import EVENT_COLUMNS, ITEM_COLUMNS, USER_COLUMNS
from afterclick.data.read.columns import Column, Stage

SPLITS = ("train", "validation", "test")
ALL_SPLITS = (*SPLITS, "refit")  # the last holds real requests too few to evaluate, beside sampled ones
SET_ASIDE = "set_aside"  # impressions that would give their user an outsized share of those
SAMPLED_REQUEST = "sampled/"  # begins the id of each request that is made up for a click

INSTANT = pa.timestamp("us", "UTC")
_TYPES = {
    "TIMESTAMPTZ": INSTANT,
    "VARCHAR": pa.string(),
    "DOUBLE": pa.float64(),
    "INTEGER": pa.int32(),
    "BOOLEAN": pa.bool_(),
}


def _reaching(stage: Stage, columns: Mapping[str, Column]) -> list[pa.Field]:
    return [pa.field(name, _TYPES[c.type]) for name, c in columns.items() if c.reaches == stage]


_TIMESTAMP, *_OTHERS = _reaching("features", EVENT_COLUMNS)

# Context columns that the config names follow these, as text.
EVENTS = pa.schema(
    [
        _TIMESTAMP,
        ("received_at", INSTANT),  # when our server learnt of it; null in a log from files
        ("requested_at", INSTANT),  # when our server ranked its request; null in a log from files
        *_OTHERS,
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
STORED_EVENTS = pa.schema([*ASSEMBLED_EVENTS, *_reaching("log", EVENT_COLUMNS)])

# Refunds are stored apart, since they are no part of anyone's history. One of a whole order has no item.
REFUNDS = pa.schema(
    STORED_EVENTS.field(name)
    for name in ("timestamp", "user_id", "customer_id", "order_id", "item_id", "value")
)

# Every catalogue has these. Its files' other columns follow: `timestamp` as an INSTANT, the rest in
# the types of column_types.py.
ITEMS = pa.schema(_reaching("features", ITEM_COLUMNS))

# The columns that the config names follow: vectors as lists of numbers, the rest as text.
USERS = pa.schema(_reaching("features", USER_COLUMNS))

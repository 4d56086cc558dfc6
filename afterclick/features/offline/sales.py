"""The purchases from which a model learns what an item is worth."""

import pyarrow as pa

from afterclick.features.sql import query

SALES = pa.schema([("time", pa.int64()), ("item_id", pa.string()), ("value", pa.float64())])

# Only each user's first purchase of an item, so that no one user decides its worth.
_SALES = """
    SELECT epoch_us(timestamp) AS time, item_id, value FROM events WHERE event = 'purchase'
    QUALIFY user_id IS NULL OR row_number() OVER (PARTITION BY user_id, item_id ORDER BY timestamp, value) = 1
    ORDER BY ALL"""


def sales_of(events: pa.Table) -> pa.Table:
    columns = ["timestamp", "event", "user_id", "item_id", "value"]
    return query(_SALES, events=events.select(columns)).cast(SALES)

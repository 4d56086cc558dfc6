"""A catalogue's history: the values that its items had before their newest, each with when it ended."""

import pyarrow as pa

from afterclick.data.schema import ITEMS

HISTORY_FILE = "item_history.parquet"
# Oldest first. At an instant, a cell has the value of its first row that ends later, or else the newest.
HISTORY = pa.schema(
    [("item_id", pa.string()), ("column", pa.string()), ("value", pa.string()), ("until", pa.int64())]
)
MOST_VALUES = 5_000_000  # of an items file, and of the live catalogue; the oldest go first

FOREVER = 2**62
NOT_KNOWN = "not known"  # a value of `available`, beside true, false, and null for an item that is not listed


def dated_columns(*attributes: str) -> list[str]:
    """The columns that have a history."""
    return [name for name in dict.fromkeys([*ITEMS.names, *attributes]) if name != "item_id"]

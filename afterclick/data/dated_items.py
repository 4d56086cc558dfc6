"""The history in an items file whose rows have timestamps."""

import pyarrow as pa

from afterclick.clock import wall_clock
from afterclick.data.item_history import FOREVER, HISTORY, MOST_VALUES, NOT_KNOWN
from afterclick.data.quoting import identifier, literal
from afterclick.data.read.accounts import Account
from afterclick.data.workspace import Workspace


def read_history(space: Workspace, columns: list[str], account: Account) -> pa.Table:
    """From the rows of `items`, before they are merged. Rows that do not hold yet are left out of it too."""
    types = {name: kind for name, kind, *_ in space.rows("DESCRIBE items")}
    if types.get("timestamp", "VARCHAR") == "VARCHAR":
        return HISTORY.empty_table()
    now = max(wall_clock(), space.value("SELECT epoch_us(max(timestamp)) FROM events") or 0)
    early = space.value(f"""
        DELETE FROM items WHERE epoch_us(timestamp) > {now}
            AND item_id IN (SELECT item_id FROM items WHERE coalesce(epoch_us(timestamp), 0) <= {now})""")
    account.ignore("rows that do not hold yet", early)
    ended = " UNION ALL ".join(f"({_ended_values(name)})" for name in columns if name in types)
    history = space.db.execute(f"""
        FROM (
            FROM ({ended}) WHERE until > (SELECT epoch_us(min(timestamp)) FROM events)
            ORDER BY until DESC, item_id, "column" LIMIT {MOST_VALUES}
        ) ORDER BY until, item_id, "column" """)
    return history.to_arrow_table().cast(HISTORY)


def _ended_values(name: str) -> str:
    """An item's first row also stands for the time before it, since its timestamp may be of a last edit."""
    cell = identifier(name)
    values = f"""
        SELECT item_id, coalesce(epoch_us(timestamp), -{FOREVER}) AS since, max({cell})::VARCHAR AS value
        FROM items WHERE {cell} IS NOT NULL GROUP BY ALL"""
    if name == "available":
        # But what is first sold out may have been on sale before. The last row makes the newest value known.
        values = f"""
            WITH rows AS ({values}), sold_out AS (
                SELECT item_id, arg_min(value, since) AS first FROM rows
                GROUP BY 1 HAVING bool_or(value = 'false') AND max(since) > -{FOREVER})
            FROM rows SEMI JOIN sold_out USING (item_id)
            UNION ALL SELECT item_id, -{FOREVER} - 1, '{NOT_KNOWN}' FROM sold_out WHERE first = 'false'
            UNION ALL SELECT item_id, {FOREVER}, '{NOT_KNOWN}' FROM sold_out"""
    of_item = "OVER (PARTITION BY item_id ORDER BY since)"
    return f"""
        SELECT item_id, {literal(name)} AS "column", value, lead(since) {of_item} AS until FROM ({values})
        QUALIFY lead(value) {of_item} <> value"""

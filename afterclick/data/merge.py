"""Make one row of the several that a table has for an item or a user."""

from collections.abc import Sequence

from afterclick.data.quoting import identifier
from afterclick.data.schema import ITEMS
from afterclick.data.workspace import Workspace


def merge_rows(
    space: Workspace, table: str, key: str, wanted: Sequence[str], *, any_available: bool = False
) -> None:
    """Of rows with one id, each cell comes from the newest, then the commonest, then the fullest that has it.

    Row order must not matter, so ties go by content.
    """
    space.run(f"ALTER TABLE {table} DROP _source")
    if not space.value(f"SELECT count(*) > count(DISTINCT {key}) FROM {table}"):
        return
    types = {name: kind for name, kind, *_ in space.rows(f"DESCRIBE {table}")}
    names = [identifier(name) for name in types]
    read = ", ".join(identifier(name) for name in types if name in (key, *ITEMS.names, *wanted))
    newest = "timestamp DESC, " if types.get("timestamp", "VARCHAR") != "VARCHAR" else ""
    filled = " + ".join(f"({name} IS NOT NULL)::INTEGER" for name in names)
    cells = [f"arg_min({name}, _rank) AS {name}" for name in names[1:]]
    if any_available:  # a product can be bought while one of its variants can
        cells[3] = f"any_value(available ORDER BY {newest}available DESC) AS available"
    space.run(f"""
        CREATE OR REPLACE TABLE {table} AS
        SELECT {", ".join([key, *cells])} FROM (
            SELECT *, row_number() OVER (
                PARTITION BY {key} ORDER BY {newest}_times DESC, {filled} DESC, {read}, {", ".join(names)}
            ) AS _rank
            FROM (
                SELECT *, sum(_copies) OVER (PARTITION BY {read}) AS _times
                FROM (SELECT *, count(*) AS _copies FROM {table} GROUP BY ALL))
        ) GROUP BY {key}""")

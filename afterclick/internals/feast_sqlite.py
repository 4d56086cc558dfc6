"""Erasing an entity from Feast's SQLite store. Its public calls can only empty a row, which keeps the id."""

import sqlite3
from contextlib import closing

from afterclick.errors import AfterclickError

_TABLES = """
    SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND columns.name = 'entity_key'"""


def erase_entity(path: str, entity_key: bytes) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        if not (tables := connection.execute(_TABLES).fetchall()):
            raise AfterclickError(
                "This version of Feast keeps its SQLite rows in a way that afterclick cannot erase."
            )
        connection.execute("PRAGMA secure_delete = ON")
        for (table,) in tables:
            connection.execute(f'DELETE FROM "{table}" WHERE entity_key = ?', [entity_key])
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the WAL holds old copies of pages

"""Many rows in one statement, in SQL that SQLite and PostgreSQL share.

SQLAlchemy spends more on each bound value than the database does on the row, so the write path goes round it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection

from afterclick.db.locks import is_sqlite

_MAX_VALUES = 10_000  # a statement takes 32,766 on SQLite


def run_with_rows(connection: Connection, sql: str, rows: Sequence[Sequence[object]]) -> list[Any]:
    """Run `sql`, in which `{rows}` stands for "(a, b), (c, d), ...", and return the rows it yields."""
    mark = "?" if is_sqlite(connection.engine) else "%s"
    found: list[Any] = []
    for chunk in _chunks(rows):
        row = f"({','.join([mark] * len(chunk[0]))})"
        statement = sql.replace("{rows}", ",".join([row] * len(chunk)))
        result = connection.exec_driver_sql(statement, tuple(chain.from_iterable(chunk)))
        if result.returns_rows:
            found += result.all()
    return found


def _chunks(rows: Sequence[Sequence[object]]) -> Iterator[Sequence[Sequence[object]]]:
    size = _MAX_VALUES // len(rows[0]) if rows else 1
    return (rows[start : start + size] for start in range(0, len(rows), size))

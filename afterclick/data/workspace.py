"""A scratch DuckDB database that spills to disk, so that a log of any size fits in the same memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from afterclick.data.quoting import literal
from afterclick.errors import AfterclickError

MEMORY_LIMIT = "3GB"
MAX_THREADS = 8  # each needs its share of the memory


@dataclass(frozen=True)
class Workspace:
    db: duckdb.DuckDBPyConnection
    folder: Path

    def run(self, sql: str) -> None:
        self.db.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.db.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.row(sql)[0]


@contextmanager
def open_workspace(time_zone: str = "UTC") -> Iterator[Workspace]:
    """Times without an offset are read in `time_zone`, never in the machine's."""
    with tempfile.TemporaryDirectory(prefix="afterclick-") as folder:
        options: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": f"{folder}/spill",
            "autoinstall_known_extensions": False,  # it would download them
        }
        with duckdb.connect(config=options) as db:
            space = Workspace(db, Path(folder))
            threads = min(MAX_THREADS, space.value("SELECT current_setting('threads')"))
            space.run(f"SET threads = {threads}; SET TimeZone = {literal(time_zone)}")
            space.run("SET enable_progress_bar = false; SET python_enable_replacements = false")
            try:
                yield space
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise AfterclickError(f"No room to work in {folder} (TMPDIR moves it): {error}") from error

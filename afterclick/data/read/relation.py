"""A file or query as DuckDB sees it."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from afterclick.data.quoting import literal
from afterclick.errors import InputError

# How many of the columns that the caller is looking for a line of text names.
HeaderScore = Callable[[list[str]], int]


@dataclass(frozen=True)
class Field:
    sql: str
    type: str = "VARCHAR"
    json: str | None = None  # the same value as JSON, which tells a number from text


@dataclass(frozen=True, kw_only=True)
class Lines:
    """What a text file holds, counted without DuckDB so that its result can be checked."""

    rows: int
    empty: int = 0  # lines that DuckDB passes over
    title: int = 0


@dataclass(frozen=True, kw_only=True)
class Relation:
    name: str  # for messages
    sql: str  # what follows FROM
    fields: dict[str, Field]
    is_json: bool = False
    lines: Lines | None = None
    blank: str = "false"  # holds for a row that is no record, such as a spreadsheet's spacing
    broken: str = "false"  # holds for a row that only keeps the place of one of `faults`
    # After a scan, selects the number, text and fault of each line that gave no row. A blank has no fault.
    faults: str | None = None


def path_literal(file: Path) -> str:
    """DuckDB takes every path for a glob."""
    return literal(glob.escape(str(file)))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn DuckDB's complaint about a file or query into ours."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        reason = re.split(r"\n\n|\nPossible|\nThe search space", str(error))[0]
        reason = re.sub(r' in file ".*/text\.json"', "", reason)  # our own copy
        raise InputError(f"Cannot read {name}: {reason}") from error

"""Open a Parquet, JSON or delimited file, or a query, as a DuckDB relation."""

import errno
import glob
import io
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from afterclick.config.data import DATA_FILE, ReadingConfig, Source
from afterclick.data.files import fetch, local_files, without_secrets
from afterclick.data.workspace import Workspace, identifier, literal
from afterclick.errors import InputError

MAX_TITLE_LINES = 20

_NO_OBJECT = "json_type(json) IS DISTINCT FROM 'OBJECT'"

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True, kw_only=True)
class Relation:
    name: str  # for messages
    sql: str  # what follows FROM
    types: dict[str, str]  # DuckDB's type for each column
    is_json: bool = False
    blank: str = "false"  # holds for a row that is no record, such as a spreadsheet's spacing
    malformed: str | None = None  # after a scan, selects the number, text and fault of each unreadable line


def open_source(
    space: Workspace, source: Source, reading: ReadingConfig, is_header: IsHeader
) -> Iterator[Relation]:
    """One relation for each file of the source. Scan each before taking the next."""
    local = source.map_paths(lambda path: fetch(path, space.folder))
    if local.path is None:
        with blaming("the query"):
            query = (local.sql or "").strip().rstrip(";")
            yield _described(space, "the query", f"({query}\n)")
        return
    for file in local_files(local.path):
        name = str(file)
        if local != source:
            name = without_secrets(source.path or "")
            name += "" if name.endswith(file.name) else f" ({file.name})"
        with blaming(name):
            yield _open_file(space, file, name, reading, is_header)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn DuckDB's complaint about a file or query into ours."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        reason = re.split(r"\n\n|\nPossible|\nThe search space", str(error))[0]
        raise InputError(f"Cannot read {name}: {reason}") from error


def _open_file(
    space: Workspace, file: Path, name: str, reading: ReadingConfig, is_header: IsHeader
) -> Relation:
    path = literal(glob.escape(str(file)))
    kind = match[1].lower() if (match := DATA_FILE.search(file.name)) else file.suffix[1:].lower()
    if kind in ("xls", "xlsx", "ods", "zip", "tar", "bz2", "xz"):
        raise InputError(f"Cannot read {name}: give Parquet, CSV, TSV or JSON Lines, gzipped or not.")
    if kind in ("parquet", "pq"):
        return _described(space, name, f"read_parquet({path}, hive_types_autocast = false)")
    if kind in ("json", "jsonl", "ndjson"):
        return _open_json(space, path, name)
    return _open_delimited(
        space, _as_utf8(file, name, reading.encoding, space.folder), name, reading, is_header
    )


def _described(space: Workspace, name: str, sql: str) -> Relation:
    return Relation(name=name, sql=sql, types={row[0]: row[1] for row in space.rows(f"DESCRIBE FROM {sql}")})


def _open_json(space: Workspace, path: str, name: str) -> Relation:
    # Values are taken as text, because inferred types would round long ids and rewrite times.
    objects = f"read_json_objects({path}, ignore_errors = true, hive_partitioning = false)"
    keys = [
        key
        for (key,) in space.rows(f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1")
        if key
    ]
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    columns = ", ".join(f"cells[{n}] AS {identifier(key)}" for n, key in enumerate(keys, 1))
    return Relation(
        name=name,
        sql=f"""(
            SELECT {columns}, _unreadable FROM (
                SELECT json_extract_string(json, [{pointers}]) AS cells, {_NO_OBJECT} AS _unreadable
                FROM {objects}))""",
        blank="_unreadable",
        types=dict.fromkeys(keys, "VARCHAR"),
        is_json=True,
        malformed=f"""
            SELECT row_number() OVER () AS line, json::VARCHAR, 'is not a JSON object' FROM {objects}
            QUALIFY {_NO_OBJECT}""",
    )


def _as_utf8(file: Path, name: str, encoding: str, scratch: Path) -> str:
    """A copy with one kind of line end, since DuckDB's strict mode stops at a mixture."""
    copy = scratch / "text.csv"
    compression = {".gz": "gzip", ".zst": "zstd"}.get(file.suffix.lower())
    with copy.open("w", encoding="utf-8", newline="") as target:
        try:
            with io.TextIOWrapper(pa.input_stream(file, compression), encoding) as text:
                shutil.copyfileobj(text, target)
        except UnicodeError as error:
            raise InputError(f"{name} is not {encoding} text. Set data.encoding, such as cp1252.") from error
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            raise InputError(f"Cannot read {name}: {error}") from error
    return literal(glob.escape(str(copy)))


def _offers(space: Workspace, path: str, name: str, reading: ReadingConfig) -> Iterator[Relation]:
    """The file as DuckDB reads it with each of its first lines as the header.

    DuckDB finds the dialect. It would also pass over a title, but not while it tolerates broken lines.
    """
    options = "header = true, all_varchar = true, quote = '\"', comment = '', store_rejects = true"
    if reading.delimiter:
        options += f", delim = {literal(reading.delimiter)}"
    previous = None
    for skip in range(reading.skip_lines, reading.skip_lines + MAX_TITLE_LINES + 1):
        offer = _described(space, name, f"read_csv({path}, {options}, skip = {skip})")
        # From a blank line, DuckDB finds the header below but then reads it as a row too.
        if previous and previous.types != offer.types:
            yield previous
        previous = offer
    yield offer


def _open_delimited(
    space: Workspace, path: str, name: str, reading: ReadingConfig, is_header: IsHeader
) -> Relation:
    offers = []
    for header in _offers(space, path, name, reading):
        if is_header(_named_columns(header)):
            break
        offers.append(header)
    else:
        header = max(offers, key=lambda offer: len(_named_columns(offer)))
    space.run("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
    return Relation(
        name=name,
        sql=header.sql,
        types=dict.fromkeys(_named_columns(header), "VARCHAR"),
        blank=f"NOT regexp_matches(concat({', '.join(map(identifier, header.types))}), '\\S')",
        malformed="""
            SELECT line, trim(min(csv_line), chr(10) || chr(13)), CASE min(error_type::VARCHAR)
                WHEN 'TOO MANY COLUMNS' THEN 'has more cells than the header'
                WHEN 'MISSING COLUMNS' THEN 'has fewer cells than the header'
                WHEN 'LINE SIZE OVER MAXIMUM' THEN 'is too long, or has a stray quote'
                ELSE 'has a stray quote' END
            FROM reject_errors WHERE regexp_matches(csv_line, '[^\\s,;|"]') GROUP BY line""",
    )


def _named_columns(relation: Relation) -> list[str]:
    return [name for name in relation.types if not re.fullmatch(r"column\d+", name)]

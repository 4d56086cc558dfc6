"""Open JSON Lines, or a JSON document that lists objects."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import orjson

from afterclick.data.read.delimited import MAX_COLUMNS, MAX_TITLE_LINES
from afterclick.data.read.nested import pointer
from afterclick.data.read.relation import Field, Lines, Relation, path_literal
from afterclick.data.read.streams import MAX_LINE, whole_lines
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')

_NO_OBJECT = "json IS NULL OR NOT starts_with(json, '{')"
_BLANK_LINE = re.compile(r"\n[ \t\f\v]*(?=\n)")


def has_json_lines(head: str) -> bool:
    """One of the first lines is an object by itself, and it is not the last of an array."""
    if re.match(r"\s*\[(?=\s*\{)(.*[],{])? *\n", head):
        return False
    return any(map(_is_object, head.lstrip().split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]))


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and bool(orjson.loads(line))
    except orjson.JSONDecodeError:
        return False


def open_json(space: Workspace, blocks: Iterator[str], name: str) -> Relation:
    head = next(blocks, "")
    by_line, blocks = has_json_lines(head) or not head.strip(), chain([head], blocks)
    copy, lines, empty = space.folder / "text.json", 0, 0
    with copy.open("w", encoding="utf-8", newline="") as target:
        for block in whole_lines(blocks, name) if by_line and head else blocks:
            target.write(block)
            lines += block.count("\n")
            empty += len(_BLANK_LINE.findall("\n" + block))
    layout = "newline_delimited" if by_line else "array" if head.lstrip()[0] == "[" else "unstructured"
    objects = f"""read_json_objects(
        {path_literal(copy)}, format = '{layout}', ignore_errors = {by_line}, hive_partitioning = false)"""
    found = space.rows(f"""
        SELECT DISTINCT unnest(CASE WHEN {_NO_OBJECT} THEN [NULL] ELSE json_keys(json) END) FROM {objects}
        ORDER BY 1 LIMIT {MAX_COLUMNS + 1}""")
    if len(found) > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} different keys.")
    keys = [key for (key,) in found if key and "\0" not in key]
    if found and not keys:
        raise InputError(f"Cannot read {name}: it holds no JSON objects.")
    faults = None
    if (None,) in found:
        faults = _broken_lines(copy) if by_line else _others(objects)
    # Values are taken as text, because inferred types would round long ids and rewrite times.
    cells = f"json_extract_string(json, [{', '.join(pointer([key]) for key in keys)}])"
    return Relation(
        name=name,
        sql=f"(SELECT json, {cells} AS cells FROM {objects})",
        fields={
            key: Field(f"cells[{number}]", json=f"json_extract(json, {pointer([key])})")
            for number, key in enumerate(keys, 1)
        },
        is_json=True,
        lines=Lines(rows=lines - empty, empty=empty) if by_line else None,
        broken=_NO_OBJECT,
        faults=faults,
    )


def _broken_lines(file: Path) -> str:
    """The JSON reader gives neither their text nor their numbers, so they are read as one column of text."""
    return f"""
        SELECT row_number() OVER (), text, 'is not a JSON object' FROM read_csv(
            {path_literal(file)}, auto_detect = false, header = false, columns = {{text: 'VARCHAR'}},
            delim = '\x01\x02\x03', quote = '', escape = '', new_line = '\\n', strict_mode = false,
            max_line_size = {8 * MAX_LINE}, buffer_size = {8 * MAX_LINE}, hive_partitioning = false)
        QUALIFY regexp_matches(text, '[^ \\t\\f\\v]')
            AND json_type(try_cast(text AS JSON)) IS DISTINCT FROM 'OBJECT'"""


def _others(objects: str) -> str:
    return f"""
        SELECT row_number() OVER (), json::VARCHAR, 'is not a JSON object' FROM {objects}
        QUALIFY {_NO_OBJECT}"""

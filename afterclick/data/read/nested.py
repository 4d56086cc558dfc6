"""The fields inside a column that holds objects, such as properties.product_id.

Parquet's structs and the JSON in a CSV cell are read alike, as JSON. A path through a list gives a list.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from afterclick.data.quoting import literal
from afterclick.data.read.relation import Field, Relation
from afterclick.data.workspace import Workspace

MAX_SHAPES = 10_000  # distinct JSON structures that are searched for fields, the commonest first

Steps = tuple[str | None, ...]  # a path into JSON: each step is a key, or None for "every member of a list"


def pointer(keys: Sequence[str | None]) -> str:
    """The JSON Pointer to these keys, as an SQL string."""
    return literal("".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys))


def nested_fields(space: Workspace, relation: Relation, header: str) -> dict[str, Field]:
    """The SQL for each field found in the column `header`, by its dotted name."""
    cell = f"{relation.fields[header].sql}::VARCHAR"
    document = f"try_cast({cell} AS JSON)"
    shapes = space.rows(f"""
        SELECT json_structure({document}) AS shape FROM {relation.sql}
        WHERE starts_with({cell}, '{{') OR starts_with({cell}, '[')
        GROUP BY 1 HAVING shape IS NOT NULL ORDER BY count(*) DESC, 1 LIMIT {MAX_SHAPES}""")
    paths = dict.fromkeys(steps for (shape,) in shapes for steps in _paths(orjson.loads(shape), ()))
    values = defaultdict(list)
    for steps in paths:
        values[".".join([header, *(key for key in steps if key is not None)])].append(_at(document, steps))
    if (None, "key") in paths and (None, "value") in paths:
        keys = f"SELECT DISTINCT unnest(json_extract_string({document}, '$[*].key')) FROM {relation.sql}"
        for (key,) in space.rows(f"{keys} ORDER BY 1 LIMIT {MAX_SHAPES}"):
            values[f"{header}.{key}"].append(_value_of_key(document, str(key)))
    found = {name: f"coalesce({', '.join(options)})" for name, options in values.items()}
    return {name: Field(f"json_extract_string({value}, '$')", json=value) for name, value in found.items()}


def _paths(shape: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(shape, list):
        for member in shape:
            yield from _paths(member, (*steps, None))
    elif isinstance(shape, dict):
        for key, member in shape.items():
            if key and "\0" not in key:
                yield (*steps, key)
                yield from _paths(member, (*steps, key))


def _at(document: str, steps: Steps) -> str:
    """SQL for the JSON at a path. Through a list, one value is unwrapped, and all nulls give null."""
    if None not in steps:
        return f"nullif(json_extract({document}, {pointer(steps)}), 'null')"
    place, member = steps.index(None), f"member{len(steps)}"
    members = f"json_extract({_at(document, steps[:place]) if place else document}, '$[*]')"
    values = f"list_transform({members}, lambda {member}: {_at(member, steps[place + 1 :])})"
    return f"""list_transform([{values}], lambda found:
        CASE WHEN len(found) = 1 THEN found[1] WHEN list_count(found) > 0 THEN to_json(found) END)[1]"""


def _value_of_key(document: str, key: str) -> str:
    """GA4 keeps its parameters as [{key, value: {string_value, int_value, ...}}], with one value filled."""
    pair = f"list_filter(json_extract({document}, '$[*]'), lambda pair: (pair ->> 'key') = {literal(key)})[1]"
    typed = f"list_filter(json_extract({pair}, '$.value.*'), lambda typed: typed <> 'null')"
    return f"""CASE json_type({pair}, 'value') WHEN 'OBJECT' THEN {typed}[1]
        ELSE nullif(json_extract({pair}, 'value'), 'null') END"""

"""Give each item that a staged row lists a row of its own."""

from collections.abc import Collection

from afterclick.data.quoting import literal
from afterclick.data.read.columns import Column
from afterclick.data.read.relation import Field
from afterclick.data.read.staging import Staging
from afterclick.data.read.values import staged
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

SEPARATORS = ("|", ";", ",", " ")
MAX_LIST = 10_000


def members(text: str, separator: str | None) -> str:
    """The JSON values of a cell that holds a list, else null."""
    split = ""
    if separator:
        parts = f"list_filter(string_split({text}, {literal(separator)}), lambda part: trim(part) <> '')"
        split = f"WHEN contains({text}, {literal(separator)}) THEN json_extract(to_json({parts}), '$[*]')"
    # pandas writes a list with single quotes, which is no JSON.
    quoted = f"CASE WHEN prefix({text}, '[''') THEN to_json(try_cast({text} AS VARCHAR[])) END"
    array = f"json_extract(coalesce(try_cast({text} AS JSON), {quoted}), '$[*]')"
    return f"CASE WHEN prefix({text}, '[') THEN {array} {split} END"


def spread(staging: Staging) -> None:
    """Other lists of the same length go along with the items.

    Adds `_place` and `_parts`, which for a row that came of a list are its place and the list's length, and
    `_shared_<column>` for whether an amount was given once for the whole list.
    """
    space, reading = staging.space, staging.reading
    amounts = [column for column in staging.present.values() if column.kind == "amount"]
    shared = [f"_shared_{column.name} BOOLEAN" for column in amounts]
    for definition in ("_place INTEGER", "_parts INTEGER", *shared):
        space.run(f"ALTER TABLE staged ADD {definition}")
    if "item_id" not in staging.present:
        return
    items = members("item_id", reading.list_separator)
    listing = f"_role = 'record' AND len({items}) > 0"
    lists, longest = space.row(f"SELECT count(*), max(len({items})) FROM staged WHERE {listing}")
    if not lists:
        return
    if longest > MAX_LIST:
        raise InputError(f"A row of the {staging.table} lists more than {MAX_LIST:,} items.")
    parts, cells = [], []
    for number, column in enumerate(staging.present.values()):
        own = column.name not in staging.account.other_columns and column.kind != "event"
        own &= column.feature_type not in ("list", "vector")  # that is one value, whatever its length
        # In a time or an amount, a space or a comma is no separator.
        separator = (
            reading.list_separator
            if column.name == "item_id" or reading.list_separator in ("|", ";")
            else None
        )
        values = members(column.text, separator) if own else "NULL::JSON[]"
        parts.append(f"unnest(CASE WHEN len({values}) = _size THEN {values} END) AS _member{number}")
        parts.append(f"coalesce(len({values}) = _size, false) AS _listed{number}")
        whole = f"CASE WHEN NOT _listed{number} THEN {column.text} END"
        number_of = f"CASE WHEN NOT _listed{number} THEN {column.twin} END" if column.twin else None
        fields = [
            Field(f"json_extract_string(_member{number}, '$')", json=f"_member{number}"),
            *([Field(number_of, "DOUBLE" if column.kind == "amount" else "TIMESTAMP")] if number_of else []),
            Field(whole),
        ]
        cells.append(staged(column, fields, reading))
        if column.kind == "amount":
            cells.append(f"NOT _listed{number} AS _shared_{column.name}")
    added = space.value(f"""
        INSERT INTO staged BY NAME
        SELECT _file, _source, _role, _row AS _origin, _number AS _place, _size AS _parts, {", ".join(cells)}
        FROM (
            SELECT *, unnest(range(1, _size + 1)) AS _number, {", ".join(parts)}
            FROM (SELECT *, rowid AS _row, len({items}) AS _size FROM staged WHERE {listing}))""")
    space.run("UPDATE staged SET _role = 'counted' WHERE rowid IN (SELECT _origin FROM staged)")
    staging.account.from_lists += added - lists


def add_impressions(staging: Staging, *, keep: Collection[str]) -> None:
    """Each item in a row's `impressions` was shown then. The impression has the row's `keep` columns."""
    space, reading = staging.space, staging.reading
    kept = [column for column in staging.present.values() if column.name in keep]
    cells = ", ".join(cell for column in kept for cell in (column.text, column.twin) if cell)
    time = staging.present["timestamp"].shown
    # A click and its purchase may both carry the list of their request.
    request = f"coalesce(request_id, {time})" if "request_id" in staging.present else time
    shown = f"coalesce({members('impressions', reading.list_separator or '|')}, [to_json(impressions)])"
    item = staged(Column(name="item_id", kind="id"), [Field("json_extract_string(_shown, '$')")], reading)
    added = space.value(f"""
        INSERT INTO staged BY NAME
        SELECT _file, _source, _role, _row AS _origin, 'impression' AS event, {item}, {cells} FROM (
            SELECT *, coalesce(_origin, rowid) AS _row, unnest({shown}) AS _shown FROM staged
            WHERE _role = 'record' AND impressions IS NOT NULL
            QUALIFY row_number() OVER (PARTITION BY user_id, {request}, impressions ORDER BY {time}) = 1)""")
    only_lists = space.value("""
        UPDATE staged SET _role = 'counted'
        WHERE _role = 'record' AND impressions IS NOT NULL AND item_id IS NULL""")
    staging.account.from_lists += added - only_lists


def likely_separator(space: Workspace, ids: str) -> tuple[str, str] | None:
    """A mark that joins known ids in many cells, and one such cell. `ids` selects the column `id`."""
    marks = "".join(SEPARATORS)
    if not space.value(
        f"SELECT bool_or(regexp_matches(id, '[{marks}]')) FROM (SELECT DISTINCT id FROM ({ids}))"
    ):
        return None
    for mark in SEPARATORS:
        joined, total, example = space.row(f"""
            WITH ids AS MATERIALIZED (SELECT DISTINCT id FROM ({ids})),
            parts AS (
                SELECT id AS cell, trim(unnest(string_split(id, '{mark}'))) AS id FROM ids
                WHERE contains(id, '{mark}')
            ), cells AS (
                SELECT cell FROM parts GROUP BY 1 HAVING 2 * count(*) FILTER (id IN (FROM ids)) > count(*))
            SELECT count(*), (SELECT count(*) FROM ids), min(cell) FROM cells""")
        if joined >= max(3, total / 10):
            return mark, example
    return None

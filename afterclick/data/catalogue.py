"""The columns of the items and the users, and how their rows become one for each id."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from afterclick.config.data import EVENT_COLUMNS, ITEM_COLUMNS, DataConfig, ReadingConfig, Source
from afterclick.config.root import Config
from afterclick.data.read.columns import MISSING, Column, with_extras
from afterclick.data.read.ledger import Account, Ledger
from afterclick.data.read.lists import spread
from afterclick.data.read.names import listed, plain_name
from afterclick.data.read.reader import TableReader
from afterclick.data.schema import ITEMS
from afterclick.data.workspace import Workspace, identifier, open_workspace
from afterclick.errors import InputError

# The aliases are Google Merchant's names, and the usual ones for stock.
_ITEMS = (
    Column(name="item_id", kind="id", required=True, missing=MISSING),
    Column(name="category", kind="text", aliases=("product_type", "google_product_category")),
    Column(name="brand", kind="text"),
    Column(name="price", kind="amount"),
    Column(
        name="available",
        kind="stock",
        aliases=("availability", "is_available", "in_stock", "is_in_stock", "stock_status"),
    ),
    Column(name="title", kind="text"),
    Column(name="description", kind="text"),
    Column(name="group_id", kind="id", aliases=("item_group_id",)),
    Column(name="image_url", kind="text", aliases=("image_link",)),
    Column(name="url", kind="text", aliases=("link",)),
    Column(name="timestamp", kind="time"),
)
_OF_A_GROUP = ("category", "brand", "available", "title", "description", "image_url", "url")
_USERS = (Column(name="user_id", kind="id", required=True, missing=MISSING),)


def read_items(space: Workspace, config: Config, ledger: Ledger) -> None:
    """Fill `items`, from the events' own files when the config maps item columns and names no catalogue."""
    data, features = config.data, config.features
    wanted = [*features.item_columns, *([features.attribute] if features.attribute != "category" else [])]
    if data.items:
        _read_catalogue(space, data.items, data, ledger, wanted)
        _merge(space, "items", "item_id", wanted, any_available=True)
        return
    mapped = data.mapped_columns()
    in_log = wanted or mapped.intersection(ITEM_COLUMNS) - {"item_id", "timestamp"}
    # In a log, a title or a URL is more likely the page's, and the timestamp is the event's.
    columns = [replace(c, aliases=()) for c in _ITEMS[:-1] if c.name in {*ITEMS.names, *mapped, *wanted}]
    reader, notes = TableReader(space, "items", with_extras(columns, wanted), data, ledger), len(ledger.notes)
    reader.stage(data.events if in_log else (), wanted)
    reader.add(_ITEMS[0])
    spread(reader)
    reader.drop_placeholders()
    reader.ignore("'rows without an item'", "item_id IS NULL")
    reader.finish()
    _merge(space, "items", "item_id", wanted)
    # These are the files of the events, whose account has their rows already.
    account, events = ledger.accounts.pop("items"), ledger.accounts["events"]
    space.run("DELETE FROM rejects WHERE \"table\" = 'items' AND header IS NULL")
    del ledger.notes[notes:]
    if account.files:
        events.columns = events.columns | account.columns
        events.unused_columns = [name for name in events.unused_columns if name in account.unused_columns]


def read_users(space: Workspace, config: Config, ledger: Ledger) -> None:
    data, wanted = config.data, config.features.user_columns
    if wanted and data.users is None:
        raise InputError("features.user_columns needs a table of users: set data.users.")
    reader = TableReader(space, "users", with_extras(_USERS, wanted), data, ledger)
    reader.stage([data.users] if data.users else [], wanted)
    reader.drop_placeholders()
    reader.finish()
    _merge(space, "users", "user_id", wanted)
    if data.users is None:
        del ledger.accounts["users"]


def read_changes(
    path: Path | str, known: Iterable[str] = (), data: DataConfig | None = None
) -> tuple[pa.Table, Account]:
    """A file of changes to the catalogue, with only the columns that it has. Every row must be usable.

    `known` are the catalogue's columns so far. The file is read as `data` would read its own catalogue.
    """
    reading, source = data or ReadingConfig(), Source(path=str(path))
    if data and data.items:
        source = data.items.model_copy(update={"path": source.path, "sql": None})
    with open_workspace(reading.time_zone) as space:
        ledger = Ledger(space)
        extras = {
            plain_name(name): name
            for name in [*source.columns, *known]
            if plain_name(name) not in map(plain_name, ITEM_COLUMNS)
        }
        present = _read_catalogue(space, source, reading, ledger, (), extras.values())
        account = ledger.accounts["items"]
        if account.rejected:
            raise InputError(f"Some rows of {path} cannot be used.{ledger.examples('items')}")
        if not account.used:
            raise InputError(f"{path} has no rows.")
        if list(account.columns) == ["item_id"] and (
            others := account.other_columns + account.unused_columns
        ):
            raise InputError(
                f"{path} would change nothing: it has {listed(others)}, and the catalogue has "
                f"{listed([*ITEM_COLUMNS[1:], *extras.values()])}. Rename the column, or name it as in "
                "--set data.items.columns.available=YOUR_COLUMN. A new column is named in the same way."
            )
        _refuse_conflicts(space, path, [name for name in account.columns if name != "image_url"])
        _merge(space, "items", "item_id", ())
        names = ", ".join(map(identifier, present))
        space.run("SET TimeZone = 'UTC'")  # which Arrow gives to the timestamps
        return space.db.execute(f"SELECT {names} FROM items ORDER BY item_id").to_arrow_table(), account


def _read_catalogue(
    space: Workspace,
    source: Source,
    reading: ReadingConfig,
    ledger: Ledger,
    wanted: Sequence[str],
    optional: Iterable[str] = (),
) -> list[str]:
    """Fill `items`, and return the columns that the files have."""
    # The timestamp in data.columns is the events'.
    shared = {ours: theirs for ours, theirs in reading.columns.items() if ours != "timestamp"}
    ours = [column for column in _ITEMS if column.kind != "time" or column.name not in wanted]
    columns = with_extras(
        ours, [*wanted, *(name for name in source.columns if name not in EVENT_COLUMNS), *optional]
    )
    reader = TableReader(
        space, "items", columns, reading.model_copy(update={"columns": shared}), ledger, keep_others=True
    )
    reader.stage([source], wanted)
    reader.add(_ITEMS[0])
    spread(reader)
    reader.drop_placeholders()
    reader.fill_within("group_id", [*_OF_A_GROUP, *wanted])
    if "group_id" in reader.present:
        price = reader.present["price"].shown if "price" in reader.present else "NULL"
        reader.ignore(
            "'rows of a group but of no item'",
            f"group_id IS NOT NULL AND item_id IS NULL AND {price} IS NULL",
        )
    # A spreadsheet's last row would be served as an item.
    described = [reader.present[name].text for name in ("title", "category") if name in reader.present]
    is_total = "lower(item_id) ~ '(grand |sub)?totals?:?|sum'"
    reader.ignore("'rows of totals'", " AND ".join([is_total, *(f"{text} IS NULL" for text in described)]))
    reader.finish()
    for column in reader.columns:
        if column.name not in reader.present and column.name not in (*ITEMS.names, *wanted):
            space.run(f"ALTER TABLE items DROP {column.text}")
    return [column.name for column in reader.columns if column.name in reader.present]


def _refuse_conflicts(space: Workspace, path: Path | str, names: list[str]) -> None:
    differ = " OR ".join(f"min({identifier(name)}) <> max({identifier(name)})" for name in names)
    key = "item_id, timestamp" if "timestamp" in names else "item_id"
    if torn := space.rows(f"SELECT item_id FROM items GROUP BY {key} HAVING {differ} ORDER BY 1 LIMIT 3"):
        raise InputError(f"{path} has differing rows for one item: {', '.join(repr(i) for (i,) in torn)}.")


def _merge(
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

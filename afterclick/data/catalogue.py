"""How the tables of items and users are read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from afterclick.config.data import ReadingConfig, Source
from afterclick.config.root import Config
from afterclick.data.column_types import STORED_AS, ColumnType, as_type, infer_type
from afterclick.data.columns import EVENT_COLUMNS, ITEM_COLUMNS, USER_COLUMNS
from afterclick.data.dated_items import read_history
from afterclick.data.item_history import HISTORY, dated_columns
from afterclick.data.merge import merge_rows
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.read.columns import with_extras
from afterclick.data.read.lists import spread
from afterclick.data.read.reader import TableReader
from afterclick.data.schema import ITEMS
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

_OF_A_GROUP = ("category", "brand", "available", "title", "description", "image_url", "url")


def read_items(space: Workspace, config: Config, accounts: RowAccounts) -> None:
    """Fill `items`, from the events' own files when the config maps item columns and names no catalogue.

    A catalogue keeps all its rows until `merge_items`.
    """
    data, wanted = config.data, _feature_columns(config)
    if data.items:
        read_catalogue(space, data.items, data, accounts, wanted)
        return
    mapped = data.mapped_columns()
    in_log = wanted or mapped.intersection(ITEM_COLUMNS) - {"item_id", "timestamp"}
    # In a log, a title or a URL is more likely the page's, and the timestamp is the event's.
    names = {*ITEMS.names, *mapped, *wanted} - {"timestamp"}
    columns = [replace(column, aliases=()) for name, column in ITEM_COLUMNS.items() if name in names]
    reader, notes = (
        TableReader(space, "items", with_extras(columns, wanted), data, accounts),
        len(accounts.notes),
    )
    reader.stage(data.events if in_log else (), wanted)
    reader.add(ITEM_COLUMNS["item_id"])
    spread(reader)
    reader.drop_placeholders()
    reader.ignore("'rows without an item'", "item_id IS NULL")
    reader.finish()
    merge_rows(space, "items", "item_id", wanted)
    # These are the files of the events, whose account has their rows already.
    account, events = accounts.tables.pop("items"), accounts.tables["events"]
    space.run("DELETE FROM rejects WHERE \"table\" = 'items' AND header IS NULL")
    del accounts.notes[notes:]
    if account.files:
        events.columns = events.columns | account.columns
        events.unused_columns = [name for name in events.unused_columns if name in account.unused_columns]


def merge_items(space: Workspace, config: Config, accounts: RowAccounts) -> pa.Table:
    """Leave each item its newest values. Returns the history of those that its rows had before."""
    if not config.data.items:
        return HISTORY.empty_table()
    history = read_history(space, dated_columns(config.features.attribute), accounts.tables["items"])
    merge_rows(space, "items", "item_id", _feature_columns(config), any_available=True)
    return history


def vector_columns(config: Config) -> dict[str, list[str]]:
    """Of the items and of the users. Our own columns and the attribute keep their types."""
    features = config.features
    ours = (*ITEM_COLUMNS, *USER_COLUMNS, features.attribute)
    vectors = [c for c in features.typed_columns if c.type == "vector" and c.name not in ours]
    return {f"{place}s": [c.name for c in vectors if c.place == place] for place in ("item", "user")}


def declared_types(config: Config) -> dict[str, ColumnType]:
    """Of the item columns that a model reads."""
    types = config.features.types("item") | {config.features.attribute: "category"}
    return {name: STORED_AS[kind] for name, kind in types.items()}


def with_types(
    items: pa.Table, known: Mapping[str, ColumnType], reading: ReadingConfig, accounts: RowAccounts
) -> pa.Table:
    """The shop's own columns that are still text, in their `known` type or the one that they show."""
    decimal = reading.decimal
    for place, name in enumerate(items.column_names):
        if name in ITEM_COLUMNS or pa.types.is_list(items[name].type):
            continue
        text, separator = items[name].cast(pa.string()), reading.list_separator
        kind = known.get(name) or infer_type(name, text, decimal=decimal, separator=separator)
        if name not in known and name in accounts.text_columns and kind in ("number", "boolean"):
            kind = "text"
        if kind == "list of text" and separator is None and pc.any(pc.match_substring(text, "|")).as_py():
            separator = "|"  # so a comma in a cell of one tag is part of that tag
        items = items.set_column(place, name, as_type(text, kind, decimal=decimal, separator=separator))
    return items


def _feature_columns(config: Config) -> list[str]:
    features = config.features
    return [*features.item_columns, *([features.attribute] if features.attribute != "category" else [])]


def read_users(space: Workspace, config: Config, accounts: RowAccounts) -> None:
    data, wanted = config.data, [*config.features.user_columns]
    if wanted and data.users is None:
        raise InputError("features.user_columns needs a table of users: set data.users.")
    columns = with_extras([*USER_COLUMNS.values()], wanted, config.features.types("user"))
    reader = TableReader(space, "users", columns, data, accounts)
    reader.stage([data.users] if data.users else [], wanted)
    reader.drop_placeholders()
    reader.finish()
    merge_rows(space, "users", "user_id", wanted)
    if data.users is None:
        del accounts.tables["users"]


def read_catalogue(
    space: Workspace,
    source: Source,
    reading: ReadingConfig,
    accounts: RowAccounts,
    wanted: Sequence[str],
    *,
    optional: Mapping[str, str] = {},
    elsewhere: Collection[str] = (),
    variants_to_fill: str = "true",
) -> list[str]:
    """Fill `items`, and return the columns that the files have. `optional` gives each its feature type.

    The rows that meet the SQL `variants_to_fill` take their group's value where they have none.
    """
    # The timestamp in data.columns is the events'.
    shared = {ours: theirs for ours, theirs in reading.columns.items() if ours != "timestamp"}
    ours = [column for column in ITEM_COLUMNS.values() if column.kind != "time" or column.name not in wanted]
    columns = with_extras(
        ours, [*wanted, *(name for name in source.columns if name not in EVENT_COLUMNS), *optional], optional
    )
    reader = TableReader(
        space, "items", columns, reading.model_copy(update={"columns": shared}), accounts, keep_others=True
    )
    reader.stage([source], wanted, elsewhere)
    reader.add(ITEM_COLUMNS["item_id"])
    spread(reader)
    reader.drop_placeholders()
    reader.fill_within("group_id", [*_OF_A_GROUP, *wanted], variants_to_fill)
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

"""The columns of the events, items and users, and how each table is read."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from afterclick.config.data import EVENT_COLUMNS, ITEM_COLUMNS, ReadingConfig, Source
from afterclick.config.root import Config
from afterclick.data.reader import TableReader
from afterclick.data.rejects import Rejects
from afterclick.data.schema import ASSEMBLED_EVENTS
from afterclick.data.values import Column
from afterclick.data.workspace import Workspace, open_workspace
from afterclick.errors import InputError

_EVENTS = (
    Column(name="timestamp", kind="time", required=True, nullable=False),
    Column(name="event", kind="event", required=True, nullable=False),
    Column(name="user_id", kind="id", required=True),
    Column(name="item_id", kind="id", required=True, nullable=False),
    Column(name="request_id", kind="id"),
    Column(name="trigger_id", kind="id"),
    Column(name="event_id", kind="id"),
    Column(name="value", kind="amount"),
    Column(name="revenue", kind="amount"),
    Column(name="position", kind="position"),
    Column(name="scenario", kind="text"),
    Column(name="clicked", kind="flag"),
)
_ITEMS = (
    Column(name="item_id", kind="id", required=True, nullable=False),
    Column(name="category", kind="text"),
    Column(name="brand", kind="text"),
    Column(name="price", kind="amount"),
    Column(name="available", kind="flag"),
)
_USERS = (Column(name="user_id", kind="id", required=True, nullable=False),)


def context_columns(config: Config) -> list[str]:
    """The config's own columns of the events."""
    names = [name for name in dict.fromkeys(config.features.context_columns) if name != "scenario"]
    for name in names:
        if name.lower() in (*EVENT_COLUMNS, *ASSEMBLED_EVENTS.names) or name.startswith("_"):
            raise InputError(f"features.context_columns cannot hold {name!r}: afterclick uses that name.")
    return names


def _with_extras(columns: Sequence[Column], names: Iterable[str]) -> list[Column]:
    known = {column.name for column in columns}
    return [*columns, *(Column(name=name, kind="text") for name in dict.fromkeys(names) if name not in known)]


def read_events(space: Workspace, config: Config, rejects: Rejects) -> None:
    """Fill `events`."""
    context = context_columns(config)
    reader = TableReader(space, "events", _with_extras(_EVENTS, context), config.data, rejects)
    reader.read(config.data.events, wanted=context)


def read_items(space: Workspace, config: Config, rejects: Rejects) -> None:
    """Fill `items`, from the events' own files when the config maps item columns and names no catalogue."""
    data, features = config.data, config.features
    wanted = [*features.item_columns, *([features.attribute] if features.attribute != "category" else [])]
    in_log = wanted or any(name in data.columns for name in ITEM_COLUMNS[1:])
    sources = [data.items] if data.items else data.events if in_log else ()
    TableReader(space, "items", _with_extras(_ITEMS, wanted), data, rejects).read(sources, wanted)
    _one_row_each(space, "items", "item_id")


def read_users(space: Workspace, config: Config, rejects: Rejects) -> None:
    data, wanted = config.data, config.features.user_columns
    if wanted and data.users is None:
        raise InputError("features.user_columns needs a table of users: set data.users.")
    sources = [data.users] if data.users else []
    TableReader(space, "users", _with_extras(_USERS, wanted), data, rejects).read(sources, wanted)
    _one_row_each(space, "users", "user_id")


def _one_row_each(space: Workspace, table: str, key: str) -> None:
    """Of rows with one id, keep the commonest. Row order must not matter, so ties go by content."""
    space.run(f"ALTER TABLE {table} DROP _source")
    if space.value(f"SELECT count(*) > count(DISTINCT {key}) FROM {table}"):
        space.run(f"""
            CREATE OR REPLACE TABLE {table} AS
            SELECT DISTINCT ON ({key}) * EXCLUDE (_times)
            FROM (SELECT *, count(*) AS _times FROM {table} GROUP BY ALL) AS variant
            ORDER BY {key}, _times DESC, variant""")


def read_catalogue(path: Path | str, extra_columns: Iterable[str] = ()) -> pa.Table:
    """A file of changes to the catalogue, with only the columns that it has. Every row must be usable."""
    with open_workspace() as space:
        rejects = Rejects(space)
        columns = _with_extras(_ITEMS, extra_columns)
        reader = TableReader(space, "items", columns, ReadingConfig(), rejects)
        reader.read([Source(path=str(path))])
        if rejects.by_reason():
            raise InputError(f"Some rows of {path} cannot be used.{rejects.examples('items')}")
        if not rejects.kept["items"]:
            raise InputError(f"{path} has no rows.")
        torn = space.rows("SELECT item_id FROM items GROUP BY 1 HAVING count(DISTINCT items) > 1 LIMIT 3")
        if torn:
            raise InputError(
                f"{path} has differing rows for one item: {', '.join(repr(i) for (i,) in torn)}."
            )
        present = ", ".join(column.text for column in columns if column.name in reader.present)
        return space.db.execute(f"SELECT DISTINCT {present} FROM items ORDER BY item_id").to_arrow_table()

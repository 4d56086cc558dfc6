"""Read a file for `catalogue update`."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from afterclick.config.data import DataConfig, ReadingConfig, Source
from afterclick.data.catalogue import read_catalogue, with_types
from afterclick.data.column_types import ColumnType
from afterclick.data.columns import ITEM_COLUMNS
from afterclick.data.merge import merge_rows
from afterclick.data.quoting import identifier
from afterclick.data.read.accounts import Account, RowAccounts
from afterclick.data.read.names import listed, plain_name
from afterclick.data.workspace import Workspace, open_workspace
from afterclick.errors import InputError


def read_changes(
    path: Path | str, known: Mapping[str, ColumnType] = {}, data: DataConfig | None = None
) -> tuple[pa.Table, Account]:
    """A file of changes to the catalogue, with only the columns that it has. Every row must be usable.

    `known` are the catalogue's types so far. The file is read as `data` would read its own catalogue.
    """
    reading, source = data or ReadingConfig(), Source(path=str(path))
    if data and data.items:
        source = data.items.model_copy(update={"path": source.path, "sql": None})
    with open_workspace(reading.time_zone) as space:
        accounts = RowAccounts(space)
        extras = {
            plain_name(name): name
            for name in [*source.columns, *known]
            if plain_name(name) not in map(plain_name, ITEM_COLUMNS)
        }
        # A name in data.columns may be meant for the events alone.
        present = read_catalogue(
            space, source, reading, accounts, (), optional=extras.values(), elsewhere=reading.columns
        )
        account = accounts.tables["items"]
        if account.rejected:
            raise InputError(f"Some rows of {path} cannot be used.{accounts.examples('items')}")
        if not account.used:
            raise InputError(f"{path} has no rows.")
        if list(account.columns) == ["item_id"] and (
            others := account.other_columns + account.unused_columns
        ):
            raise InputError(
                f"{path} would change nothing: it has {listed(others)}, and the catalogue has "
                f"{listed([*ITEM_COLUMNS, *extras.values()][1:])}. Rename the column, or name it as in "
                "--set data.items.columns.available=YOUR_COLUMN. A new column is named in the same way."
            )
        _refuse_conflicts(space, path, [name for name in account.columns if name != "image_url"])
        merge_rows(space, "items", "item_id", ())
        names = ", ".join(map(identifier, present))
        space.run("SET TimeZone = 'UTC'")  # which Arrow gives to the timestamps
        text = space.db.execute(f"SELECT {names} FROM items ORDER BY item_id").to_arrow_table()
        changes = with_types(text, known, reading, accounts)
        _refuse_other_types(text, changes, known)
        return changes, account


def _refuse_other_types(text: pa.Table, changes: pa.Table, known: Mapping[str, ColumnType]) -> None:
    for name in text.column_names:
        if misfits := text.filter(pc.and_(text[name].is_valid(), changes[name].is_null())):
            item_id, cell = (misfits[column][0].as_py() for column in ("item_id", name))
            raise InputError(
                f"{name}: its type in the catalogue is {known[name]}, but item {item_id!r} has {cell[:80]!r}."
            )


def _refuse_conflicts(space: Workspace, path: Path | str, names: list[str]) -> None:
    differ = " OR ".join(f"min({identifier(name)}) <> max({identifier(name)})" for name in names)
    key = "item_id, timestamp" if "timestamp" in names else "item_id"
    if torn := space.rows(f"SELECT item_id FROM items GROUP BY {key} HAVING {differ} ORDER BY 1 LIMIT 3"):
        raise InputError(f"{path} has differing rows for one item: {', '.join(repr(i) for (i,) in torn)}.")

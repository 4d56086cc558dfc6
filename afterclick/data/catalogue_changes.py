"""Read changes to the catalogue: a file for `catalogue update`, or the objects of `POST /v1/items`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.config.data import DataConfig, ReadingConfig, Source
from afterclick.data.catalogue import read_catalogue, with_types
from afterclick.data.column_types import ColumnType, type_of
from afterclick.data.columns import ITEM_COLUMNS
from afterclick.data.merge import merge_rows
from afterclick.data.quoting import identifier
from afterclick.data.read.accounts import Account, RowAccounts
from afterclick.data.read.names import listed, plain_name
from afterclick.data.workspace import Workspace, open_workspace
from afterclick.errors import InputError

_NO_IDS = pa.table({"item_id": pa.array([], pa.string())})


def read_changes(
    path: Path | str,
    known: Mapping[str, ColumnType] = {},
    known_ids: pa.Table = _NO_IDS,
    data: DataConfig | None = None,
) -> tuple[pa.Table, Account]:
    """A file of changes to the catalogue, with only the columns that it has. Every row must be usable.

    `known` are the catalogue's types so far. The file is read as `data` would read its own catalogue, except
    that an empty cell of an item in `known_ids` stays empty whatever its variants say.
    """
    reading, source = data or ReadingConfig(), Source(path=str(path))
    if data and data.items:
        source = data.items.model_copy(update={"path": source.path, "sql": None})
    with open_workspace(reading.time_zone) as space:
        accounts, extras = RowAccounts(space), _own_columns([*source.columns, *known], known)
        space.db.register("known_ids", known_ids)
        present = read_catalogue(
            space,
            source,
            reading,
            accounts,
            (),
            optional=extras,
            elsewhere=reading.columns,  # a name there may be meant for the events alone
            variants_to_fill="staged.item_id NOT IN (FROM known_ids)",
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
                f"{listed([*ITEM_COLUMNS, *extras][1:])}. Rename the column, or name it as in "
                "--set data.items.columns.available=YOUR_COLUMN. A new column is named in the same way."
            )
        return _changes(accounts, present, str(path), known, reading), account


def read_objects(
    items: Sequence[Mapping[str, object]], known: Mapping[str, ColumnType]
) -> tuple[pa.Table, Account]:
    """The same from JSON objects, each of which changes only its own item. An error names items[N].FIELD."""
    for number, item in enumerate(items):
        for name in (name for name, value in item.items() if isinstance(value, list)):
            if name in ITEM_COLUMNS or not known.get(name, "list").startswith("list"):
                raise InputError(f"items[{number}].{name}: the catalogue has one value here, and not a list.")
    with open_workspace() as space:
        accounts, file, reading = RowAccounts(space), space.folder / "items.jsonl", ReadingConfig()
        file.write_bytes(b"".join(orjson.dumps(item) + b"\n" for item in items))
        try:
            present = read_catalogue(
                space,
                Source(path=str(file)),
                reading,
                accounts,
                (),
                optional=_own_columns(known, known),
                variants_to_fill="false",
            )
        except InputError as error:
            raise InputError(str(error).replace(str(file), "items")) from error
        for row, header, reason in space.rows('SELECT "row", header, reason FROM rejects ORDER BY 1 LIMIT 1'):
            raise InputError(f"items[{row - 1}].{header}: {reason}.")
        if accounts.tables["items"].ignored:
            raise InputError(
                "items: an item that is called total or sum must come with its title or category."
            )
        return _changes(accounts, present, "items", known, reading), accounts.tables["items"]


def _own_columns(names: Iterable[str], known: Mapping[str, ColumnType]) -> dict[str, str]:
    """One spelling of each of the shop's own, with its feature type. So `[]` can empty a list."""
    ours = set(map(plain_name, ITEM_COLUMNS))
    spellings = {plain_name(name): name for name in names if plain_name(name) not in ours}
    return {
        name: "list" if known.get(name, "").startswith("list") else "category" for name in spellings.values()
    }


def _changes(
    accounts: RowAccounts,
    present: list[str],
    origin: str,
    known: Mapping[str, ColumnType],
    reading: ReadingConfig,
) -> pa.Table:
    space = accounts.space
    _refuse_conflicts(
        space, origin, [name for name in accounts.tables["items"].columns if name != "image_url"]
    )
    merge_rows(space, "items", "item_id", ())
    names = ", ".join(map(identifier, present))
    space.run("SET TimeZone = 'UTC'")  # which Arrow gives to the timestamps
    text = space.db.execute(f"SELECT {names} FROM items ORDER BY item_id").to_arrow_table()
    changes = with_types(text, known, reading, accounts)
    _refuse_other_types(text, changes)
    return changes


def _refuse_other_types(text: pa.Table, changes: pa.Table) -> None:
    for name in text.column_names:
        if misfits := text.filter(pc.and_(text[name].is_valid(), changes[name].is_null())):
            item_id, cell = (misfits[column][0].as_py() for column in ("item_id", name))
            kind = type_of(changes[name])
            raise InputError(
                f"{name}: its type in the catalogue is {kind}, but item {item_id!r} has {cell[:80]!r}."
            )


def _refuse_conflicts(space: Workspace, origin: str, names: list[str]) -> None:
    differ = " OR ".join(f"min({identifier(name)}) <> max({identifier(name)})" for name in names)
    key = "item_id, timestamp" if "timestamp" in names else "item_id"
    if torn := space.rows(f"SELECT item_id FROM items GROUP BY {key} HAVING {differ} ORDER BY 1 LIMIT 3"):
        raise InputError(f"{origin} has differing rows for one item: {', '.join(repr(i) for (i,) in torn)}.")

"""Read a file of the users or items to make lists for."""

from dataclasses import replace

import pyarrow as pa

from afterclick.config.data import DataConfig
from afterclick.data.columns import EVENT_COLUMNS
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.read.columns import MISSING
from afterclick.data.read.reader import TableReader
from afterclick.data.workspace import open_workspace
from afterclick.errors import InputError

# The first of each is required.
USER_IDS, ITEM_IDS = ("user_id", "customer_id", "trigger_id"), ("item_id",)


def read_ids(data: DataConfig, table: str) -> pa.Table:
    """The ids in the file of `data.users` or `data.items`, in its order. Every row must be usable."""
    names, source = USER_IDS if table == "users" else ITEM_IDS, getattr(data, table)
    required, *others = (EVENT_COLUMNS[name] for name in names)
    with open_workspace() as space:
        accounts = RowAccounts(space)
        reader = TableReader(space, table, [replace(required, missing=MISSING), *others], data, accounts)
        reader.stage([source])
        reader.drop_placeholders()
        reader.finish()
        if reader.account.rejected:
            raise InputError(f"Some rows of {source.path} cannot be used.{accounts.examples(table)}")
        if not reader.account.used:
            raise InputError(f"{source.path} has no rows.")
        present = ", ".join(name for name in names if name in reader.present)
        return space.db.execute(f"SELECT {present} FROM {table}").to_arrow_table()

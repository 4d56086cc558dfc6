"""Validate the events and the catalogue, as they were read, against the user's own suites."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from afterclick.data.assemble.requests import SERVER
from afterclick.data.quoting import identifier
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.validation.check import Rows
from afterclick.data.validation.expectation_results import as_check, columns_of, no_verdict, without_users
from afterclick.data.validation.expectation_types import ON_DISTINCT_VALUES, ON_MAGNITUDES, QUERY
from afterclick.data.validation.result import DataCheck
from afterclick.data.validation.suite_files import UserSuite
from afterclick.data.validation.validator import ValidatedSuite, Validator, error_of
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

MAX_DISTINCT_VALUES = 100_000

# Nobody can edit the server's log, so a fault in it must not block every later run.
_TABLES = {"events": f"(FROM events WHERE _source <> {SERVER})", "items": "items"}


def run_user_suites(
    validator: Validator, suites: Sequence[UserSuite], accounts: RowAccounts
) -> Iterator[DataCheck]:
    for number, own in enumerate(suites, 1):
        if own.table not in accounts.tables and not validator.space.value("SELECT count(*) FROM items"):
            raise InputError("expectations.items needs a catalogue: set data.items.")
        types = _visible_columns(validator.space, own.table, accounts)
        kept = []
        # One at a time: Great Expectations sends a suite as one query, whose error it would blame on all.
        for expectation in own.suite.expectations:
            result = _validate(validator, own.table, types, expectation)
            kept.append(without_users(result, own.table))
            yield as_check(result, own)
        validator.suites.append(ValidatedSuite(f"config.{number}.{own.table}", own.suite, kept))


def _visible_columns(space: Workspace, table: str, accounts: RowAccounts) -> dict[str, str]:
    """The type of each column that the files have, or that the config fills from others."""
    account = accounts.tables.get(table)
    read = ["item_id", *([*account.columns, *account.other_columns] if account else [])]
    types = {name: kind for name, kind, *_ in space.rows(f"DESCRIBE {table}")}
    names = [name for name in types if not name.startswith("_") and (table, name) != ("events", "sampled")]
    filled = space.row(f"SELECT {', '.join(f'count({identifier(n)})' for n in names)} FROM {_TABLES[table]}")
    return {name: types[name] for name, count in zip(names, filled, strict=True) if count or name in read}


def _validate(validator: Validator, table: str, types: dict[str, str], expectation: Any) -> Any:
    kind, columns = expectation.expectation_type, columns_of(expectation.configuration)
    if kind != "expect_column_to_exist" and (absent := [name for name in columns if name not in types]):
        return no_verdict(expectation, f"The {table} have no {absent[0]}. They have {', '.join(types)}.")
    if kind in ON_DISTINCT_VALUES:
        distinct = validator.space.value(
            f"SELECT count(DISTINCT {identifier(columns[0])}) FROM {_TABLES[table]}"
        )
        if distinct > MAX_DISTINCT_VALUES:
            reason = f"It would load {distinct:,} distinct values, and the limit is {MAX_DISTINCT_VALUES:,}."
            return no_verdict(expectation, f"{reason} An {QUERY} has no such limit.")

    is_on_times = any(isinstance(getattr(expectation, b, None), date) for b in ("min_value", "max_value"))
    cells = [
        f"{identifier(name)}::{'TIMESTAMPTZ' if is_on_times else 'DOUBLE'} AS {identifier(name)}"
        if kind in ON_MAGNITUDES and name in columns and stored in ("VARCHAR", "BOOLEAN")
        else identifier(name)
        for name, stored in types.items()
    ]
    with validator.batch(
        Rows(table, f"SELECT {', '.join(cells)} FROM {_TABLES[table]}", is_cheap=True)
    ) as batch:
        # Only COMPLETE gives any of a query's rows, and it stops at 200.
        result = batch.validate(expectation, result_format="COMPLETE" if kind == QUERY else "BASIC")
    if error := error_of(result):
        # The lines after the first hold the SQL.
        return no_verdict(expectation, error.partition("\n")[0], may_quote_cells=True)
    return result

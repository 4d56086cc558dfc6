"""The folder that `export-log` fills. A file that has appeared there is never changed or written again.

An export stages its files, commits by recording how far it has come, and then moves them into place.
The next one finishes those moves, or deletes what was staged and never committed.
"""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
from pydantic import BaseModel, ValidationError
from sqlalchemy import Engine

from afterclick.data.files import without_secrets
from afterclick.db.database import OUTAGES, open_database
from afterclick.db.installation import installation_id
from afterclick.db.locks import holding
from afterclick.errors import AfterclickError, InputError
from afterclick.eventlog.archive import ARCHIVE_LOCK
from afterclick.eventlog.forgotten import forgotten_after
from afterclick.eventlog.rounds import ROUND
from afterclick.integrations.log_changes import NO_EVENTS, NO_REFUNDS, NO_REQUESTS, LogChanges, Position
from afterclick.integrations.warehouse_rows import event_rows, request_rows
from afterclick.settings import Settings
from afterclick.storage import Location

FORMAT = 1
TABLES = {
    "events": event_rows(NO_EVENTS),
    "corrections": event_rows(NO_EVENTS),
    "refunds": NO_REFUNDS,
    "requests": request_rows(NO_REQUESTS),
    "forgotten": pa.table({"forget_key": pa.array([], pa.int64())}),
}

# Readers of a whole folder, such as Spark and Arrow, pass over names that start with _.
_STATE, _STAGING = "_export.json", "_export_staging"


class _State(BaseModel):
    format: int = FORMAT
    installation: str
    export: int = 0  # the number of the last that was committed
    position: Position = Position()


def export_log(settings: Settings, folder: Location) -> dict[str, int]:
    """Add what the folder lacks. Returns the export's number, and how many rows each table gained."""
    if not folder.url:
        raise InputError("Name a folder to export to.")
    engine = open_database(settings)
    try:
        with holding(engine, ARCHIVE_LOCK):  # which also keeps two exports apart
            return _export(engine, settings, folder)
    except (OSError, pa.ArrowInvalid) as error:
        reason = re.sub(r"//\S*@", "//", str(error))  # Arrow repeats a URL with its password
        raise InputError(f"Cannot export to {without_secrets(folder.url)}: {reason}") from None
    except OUTAGES:
        raise AfterclickError("The database is unavailable. It is safe to export again.") from None


def _export(engine: Engine, settings: Settings, folder: Location) -> dict[str, int]:
    state = _read_state(engine, folder)
    _settle(folder, state.export)
    number, changes = state.export + 1, LogChanges(engine, settings, state.position)
    tables = (
        map(event_rows, changes.events()),
        map(event_rows, changes.recredited()),
        changes.refunds(),
        map(request_rows, changes.requests()),
        _forgotten(engine, state),
    )
    counts = {name: _stage(folder, name, number, parts) for name, parts in zip(TABLES, tables, strict=True)}
    done = state.model_copy(update={"export": number, "position": changes.position})
    (folder / _STATE).write_json(done.model_dump())
    _settle(folder, number)
    return {"export": number, **counts}


def _read_state(engine: Engine, folder: Location) -> _State:
    name, installation = without_secrets(folder.url), installation_id(engine)
    if not (folder / _STATE).exists():
        if any((folder / table).children() for table in TABLES):
            raise InputError(f"{name} holds tables, but no {_STATE} says what is in them. Use a new folder.")
        return _State(installation=installation)
    try:
        state = _State.model_validate_json((folder / _STATE).read_bytes())
    except ValidationError:
        state = None
    if state is None or state.format != FORMAT:
        raise InputError(f"{_STATE} in {name} is damaged, or from a newer afterclick. Use a new folder.")
    with engine.connect() as connection:
        if state.installation != installation or state.position.round >= ROUND.get(connection):
            raise InputError(
                f"{name} was filled from another database, or a later state of it. Use a new folder."
            )
    return state


def _forgotten(engine: Engine, state: _State) -> Iterator[pa.Table]:
    """A first export holds nothing of them."""
    if state.export and (keys := forgotten_after(engine, state.position.forgettings)):
        yield pa.table({"forget_key": pa.array(keys.values(), pa.int64())})


def _stage(folder: Location, name: str, number: int, parts: Iterator[pa.Table]) -> int:
    if number == 1:  # so that a warehouse learns the columns of a table that has no rows yet
        parts = chain([next(parts, TABLES[name])], parts)
    rows = 0
    for part, table in enumerate(parts, 1):
        table = table.append_column("export", pa.repeat(number, len(table)))
        file = folder / _STAGING / f"{name}.{number:08d}.{part:06d}"
        file.write_parquet(table.replace_schema_metadata({"afterclick.format": str(FORMAT)}))
        rows += len(table)
    return rows


def _settle(folder: Location, committed: int) -> None:
    for file in (folder / _STAGING).children():
        name, number, part = file.name.split(".")
        if int(number) <= committed:
            file.move(folder / name / f"{number}-{part}.parquet")
    (folder / _STAGING).delete()

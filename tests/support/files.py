"""Event logs as files, and what afterclick makes of them."""

import csv
import gzip
import io
import json
import random
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from afterclick.config.load import parse_config
from afterclick.data.events import read_events
from afterclick.data.log import Log
from afterclick.data.prepare import prepare_log
from afterclick.data.read.accounts import Account, RowAccounts
from afterclick.data.validation.result import Validation
from afterclick.data.workspace import open_workspace
from afterclick.storage import Location

Row = dict[str, Any]

START = datetime(2024, 3, 1, tzinfo=UTC)


def event(
    minutes: float, kind: str, user: str | None, item: str, request: str | None = None, **more: Any
) -> Row:
    when = START + timedelta(minutes=minutes)
    return {"timestamp": when, "event": kind, "user_id": user, "item_id": item, "request_id": request, **more}


def browsing(requests: int = 40, *, start: float = 0, prefix: str = "r") -> list[Row]:
    """A request every hour, of three items and one click. Every fourth ends in a purchase."""
    chance, rows = random.Random(0), []
    for number in range(requests):
        minutes, user, request = start + 60 * number, f"u{number % 7}", f"{prefix}{number}"
        items = [f"i{item}" for item in chance.sample(range(12), 3)]
        rows += [event(minutes, "impression", user, item, request) for item in items]
        rows.append(event(minutes + 1, "click", user, items[0], request))
        if number % 4 == 0:
            rows.append(event(minutes + 5, "purchase", user, items[0], value=1000.25 + number))
    return rows


def header(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def as_csv(rows: Sequence[Row], cell: Callable[[Any], Any] = lambda value: value, **dialect: Any) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, header(rows), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items() if value is not None} for row in rows)
    return text.getvalue()


def as_json_lines(rows: Sequence[Row]) -> str:
    return "".join(
        json.dumps({k: v for k, v in row.items() if v is not None}, default=str) + "\n" for row in rows
    )


def write(path: Path, content: str | Sequence[Row]) -> str:
    """Text as it is, gzipped if the name says so, and rows as Parquet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(gzip.compress(content.encode()) if path.suffix == ".gz" else content.encode())
    else:
        pq.write_table(pa.table({name: [row.get(name) for row in content] for name in header(content)}), path)
    return str(path)


class Read(NamedTuple):
    rows: list[Row]
    rejected: dict[str, int]

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]


def read(events: Any, **data: Any) -> Read:
    """The usable events in the files' order, before any check."""
    return read_and_count(events, **data)[0]


def read_and_count(events: Any, **data: Any) -> tuple[Read, Account]:
    config = parse_config({"data": {"events": events, **data}})
    with open_workspace(config.data.time_zone) as space:
        accounts = RowAccounts(space)
        read_events(space, config, accounts)
        rows = space.db.execute("FROM events").to_arrow_table().to_pylist()
        return Read(rows, accounts.by_reason()), accounts.tables["events"]


class Prepared(NamedTuple):
    validation: Validation
    log: Log
    rows: list[Row]

    def of(self, kind: str, **wanted: Any) -> list[Row]:
        return [r for r in self.rows if r["event"] == kind and all(r[k] == v for k, v in wanted.items())]

    def warnings(self) -> dict[str, str]:
        return {check.name: check.advice for check in self.validation.checks if check.status == "warning"}


def prepare(
    folder: Path,
    rows: Sequence[Row] | None = None,
    *,
    server: Sequence[Row] = (),
    received_before: int | None = None,
    data_docs: Location | None = None,
    **sections: Any,
) -> Prepared:
    """The Log of these rows, or else of the files in `data`. `server` is the server's own log."""
    data = sections.pop("data", {})
    if rows is not None:
        data = {"events": write(folder / "events.parquet", rows), **data}
    if server:
        write(folder / "server" / "1.parquet", [{"received_at": row["timestamp"], **row} for row in server])
    out = Location(str(folder / "log"))
    validation = prepare_log(
        parse_config({"data": data, **sections}, folder=folder),
        out,
        server_events=Location(str(folder / "server")) if server else None,
        received_before=received_before,
        rejects=Location(str(folder / "rejected.csv")),
        data_docs=data_docs,
    )
    log = Log.open(out)
    return Prepared(
        validation, log, [row for part in log.partitions() for row in part.read_parquet().to_pylist()]
    )

"""The `data` section: where the tables are, and how to read them."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from afterclick.config.base import Section

EventKind = Literal["impression", "click", "cart", "purchase"]

EVENT_COLUMNS = (
    *("timestamp", "event", "user_id", "item_id", "request_id", "trigger_id", "event_id"),
    *("value", "revenue", "position", "scenario", "clicked"),
)
ITEM_COLUMNS = ("item_id", "category", "brand", "price", "available")

DATA_FILE = re.compile(r"\.(csv|tsv|tab|txt|parquet|pq|json|jsonl|ndjson)(\.(gz|zst))?$", re.IGNORECASE)
_SQL_STRING = re.compile(r"--[^\n]*|\"[^\"]*\"|'((?:[^']|'')*)'")
_READER_CALL = re.compile(r"\bread_\w+\s*\(\s*$", re.IGNORECASE)


def _one_or_many(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


class Source(Section):
    """A table. A plain string is short for its `path`."""

    path: str | None = Field(default=None, min_length=1)
    """A file, glob, folder or URL. A relative path starts at the config file's folder."""
    sql: str | None = None
    """A DuckDB query, instead of `path`. It names its files in quotes, as in `FROM 'logs/*.csv'`."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Like `data.columns`, for this table only."""
    event: EventKind | None = None
    """Like `data.event`, for this table only."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is None) == (self.sql is None):
            raise ValueError("give either path or sql")
        return self

    def map_paths(self, change: Callable[[str], str]) -> Self:
        if self.path is not None:
            return self.model_copy(update={"path": change(self.path)})

        def change_string(match: re.Match[str]) -> str:
            after_reader = _READER_CALL.search(match.string, 0, match.start())
            if match[1] is None or not (after_reader or DATA_FILE.search(match[1])):
                return match[0]
            return "'{}'".format(change(match[1].replace("''", "'")).replace("'", "''"))

        return self.model_copy(update={"sql": _SQL_STRING.sub(change_string, self.sql or "")})


class ReadingConfig(Section):
    """How to read a table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[str, str] = Field(default_factory=dict)
    """Your name for each of our columns, such as `{user_id: CustomerID}`."""
    event: EventKind | None = None
    """The kind of every event, for a log without an `event` column."""
    event_names: dict[EventKind | Literal["ignore"], Names] = Field(default_factory=dict)
    """Your names for each kind, such as `{click: [view, pv]}`. Those under `ignore` are left out."""
    time_zone: str = "UTC"
    """The zone of times that carry no offset, such as `Europe/Warsaw`."""
    time_format: str | None = None
    """A strptime pattern such as `%d/%m/%Y %H:%M`, or `seconds` or `milliseconds` since 1970."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as `1,234` that can be read two ways."""
    null_values: Names = ()
    """Text that stands for a missing value, besides an empty cell."""
    delimiter: str | None = None
    """What separates the cells of a text file, if DuckDB does not find it."""
    skip_lines: int = Field(default=0, ge=0)
    """Lines to pass over before looking for the header. A title of up to 20 lines needs no setting."""
    encoding: str = "utf-8"
    """The encoding of CSV and TSV files, such as `cp1252` or `utf-16`."""

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "text".encode(name)
        except LookupError as error:
            raise ValueError(str(error)) from error
        return name

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone name such as Europe/Warsaw")
        return name


class DataConfig(ReadingConfig):
    events: Annotated[tuple[Source, ...], BeforeValidator(_one_or_many), Field(min_length=1)]
    """The event log: one table, or a list of them."""
    items: Source | None = None
    """The catalogue."""
    users: Source | None = None
    """User profiles."""
    server_log: bool = True
    """Also train on the events that the server has received, when there are any."""
    max_rejected: float = Field(default=0.05, ge=0, le=1)
    """Stop when more than this share of a table's rows cannot be used."""
    negatives: int = Field(default=4, ge=1, le=100)
    """How many negatives to draw for each click of a log that has no impressions."""

    def map_paths(self, change: Callable[[str], str]) -> Self:
        """A copy in which every file, glob, folder and URL, also inside SQL, has gone through `change`."""
        tables = {"items": self.items, "users": self.users}
        changed = {name: source.map_paths(change) for name, source in tables.items() if source}
        events = tuple(source.map_paths(change) for source in self.events)
        return self.model_copy(update={"events": events, **changed})

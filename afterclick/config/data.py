"""The `data` section: where the tables are, and how to read them."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from afterclick.config.base import Section
from afterclick.data.event_kinds import KindName

QUESTION = "?"  # what `init` writes where only the user can decide

DATA_FILE = re.compile(r"\.(csv|tsv|tab|txt|parquet|pq|json|jsonl|ndjson)(\.(gz|zst))?$", re.IGNORECASE)
_SQL_STRING = re.compile(r"--[^\n]*|\"[^\"]*\"|'((?:[^']|'')*)'")
_READER_CALL = re.compile(r"\bread_\w+\s*\(\s*$", re.IGNORECASE)


def one_or_many(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _known_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except LookupError as error:
        raise ValueError(str(error)) from error
    return name


def _usable_delimiter(text: str) -> str:
    text = "\t" if text in ("\\t", "tab") else text
    if not 1 <= len(text.encode()) <= 4 or set(text) & set('"\r\n\0'):
        raise ValueError('give the mark between cells, such as ";" or "\\t"')
    return text


Names = Annotated[tuple[str, ...], BeforeValidator(one_or_many)]
Columns = dict[str, Names | None]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Delimiter = Annotated[str, AfterValidator(_usable_delimiter)]


class Source(Section):
    """A table. A plain string is short for its `path`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str | None = Field(default=None, min_length=1)
    """A file, glob, folder or URL. A relative path starts at the config file's folder."""
    sql: str | None = None
    """A DuckDB query, instead of `path`. It names its files in quotes, as in `FROM 'logs/*.csv'`."""
    columns: Columns = Field(default_factory=dict)
    """Like `data.columns`, for this table only."""
    event: KindName | None = None
    """Like `data.event`, for this table only."""
    header: tuple[Annotated[str, Field(min_length=1)], ...] | None = Field(default=None, min_length=1)
    """The names of the columns in order, for CSV and TSV files that have no header."""
    encoding: Encoding | None = None
    """Like `data.encoding`, for this table only. It also holds for JSON."""
    delimiter: Delimiter | None = None
    """Like `data.delimiter`, for this table only."""
    skip_lines: int | None = Field(default=None, ge=0)
    """Like `data.skip_lines`, for this table only."""
    multiline: bool | None = None
    """Like `data.multiline`, for this table only."""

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

    columns: Columns = Field(default_factory=dict)
    """Your name for each of our columns, such as `{user_id: CustomerID}`. A name may have dots for a nested
    field, and end in `?` if it may be absent. Of a list of names the first filled cell counts, and `null` is
    no column."""
    event: KindName | None = None
    """The kind of every event, for a log without an `event` column."""
    event_names: dict[KindName | Literal["ignore"], Names] = Field(default_factory=dict)
    """Your names for each kind, such as `{click: [view, pv]}`. Those under `ignore` are left out, and
    `"*"` there stands for all that are not listed."""
    time_zone: str = "UTC"
    """The zone of times that carry no offset, such as `Europe/Warsaw`."""
    time_format: str | None = None
    """A strptime pattern such as `%d/%m/%Y %H:%M`, or `seconds`, `milliseconds` or `microseconds` since
    1970, or `spreadsheet` for a count of days such as 45385.5."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as `1,234` that can be read two ways."""
    null_values: Names = ()
    """Text that stands for a missing value, besides an empty cell and the usual placeholders."""
    default_null_values: bool = True
    """Whether the usual placeholders, such as `NULL`, `None` and `(not set)`, are missing values."""
    list_separator: str | None = None
    """What joins several items in one cell, such as `|`. An empty text says that ids are never split."""
    delimiter: Delimiter | None = None
    """What separates the cells of a text file, if not a comma, semicolon, tab or `|`."""
    skip_lines: int = Field(default=0, ge=0)
    """Lines to pass over before looking for the header. A title of up to 20 lines needs no setting."""
    multiline: bool | None = None
    """Whether a quoted cell may hold several lines. It is needed only where those lines look like rows."""
    encoding: Encoding = "utf-8"
    """The encoding of CSV and TSV files, such as `cp1252` or `utf-16`."""

    def for_table(self, source: Source) -> Self:
        """A copy with the settings that the table has for its own text files."""
        own = source.model_dump(
            include={"encoding", "delimiter", "skip_lines", "multiline"}, exclude_none=True
        )
        return self.model_copy(update=own)

    @field_validator("event_names")
    @classmethod
    def _one_kind_each(cls, kinds: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        seen: dict[str, str] = {}
        for kind, names in kinds.items():
            for name in names:
                if (other := seen.setdefault(name.strip().lower(), kind)) != kind:
                    raise ValueError(f"{name!r} is listed under both {other} and {kind}")
        return kinds

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone name such as Europe/Warsaw")
        return name


class DataConfig(ReadingConfig):
    events: Annotated[tuple[Source, ...], BeforeValidator(one_or_many), Field(min_length=1)]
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

    def mapped_columns(self) -> set[str]:
        """Our columns for which a name is given in the events' files."""
        mappings = (self.columns, *(source.columns for source in self.events))
        return {ours for columns in mappings for ours, theirs in columns.items() if theirs}

    def map_paths(self, change: Callable[[str], str]) -> Self:
        """A copy in which every file, glob, folder and URL, also inside SQL, has gone through `change`."""
        tables = {"items": self.items, "users": self.users}
        changed = {name: source.map_paths(change) for name, source in tables.items() if source}
        events = tuple(source.map_paths(change) for source in self.events)
        return self.model_copy(update={"events": events, **changed})

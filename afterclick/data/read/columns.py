"""One of our columns, and the SQL that reads it.

Each column is staged as text. One that the file stores as a time or a number skips the text, and goes to a
twin column instead.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from afterclick.data.quoting import identifier

Kind = Literal["id", "text", "time", "amount", "position", "flag", "stock", "event"]

# How far a column is carried, in order: reading a file, assembling requests, the stored log, the features.
Stage = Literal["reader", "assembly", "log", "features"]

MISSING = "$value IS NULL"

TYPES: dict[Kind, str] = {
    "time": "TIMESTAMPTZ",
    "amount": "DOUBLE",
    "position": "INTEGER",
    "flag": "BOOLEAN",
    "stock": "BOOLEAN",
}


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    kind: Kind
    required: bool = False  # every file must have it
    missing: str | None = None  # where a row is rejected for lack of it; $value stands for the value
    aliases: tuple[str, ...] = ()  # names that mean nothing else, tried after its own
    only_mapped: bool = False  # its name is too common to be read unless the config asks
    verbatim: bool = False  # NULL and the other usual placeholders are text like any other
    feature_type: str = "category"  # of a text column that the config names: or number, list or vector
    reaches: Stage = "log"
    over_http: bool = False  # clients send it, and the event log has a column for it
    usual_names: str = ""  # what exports call it, likeliest first, for `init` and for hints

    @property
    def text(self) -> str:
        return identifier(self.name)

    @property
    def twin(self) -> str | None:
        return identifier(f"_typed_{self.name}") if self.kind in ("time", "amount") else None

    @property
    def shown(self) -> str:
        return f"coalesce({self.text}, {self.twin}::VARCHAR)" if self.twin else self.text

    @property
    def type(self) -> str:
        return TYPES.get(self.kind, "VARCHAR")


@dataclass(frozen=True)
class Ambiguity:
    """Two ways to read a column, between which only its other cells or a setting can decide."""

    readings: tuple[str, str]
    advice: str
    among: str = "true"  # holds for the cells that either reading is for


@dataclass(frozen=True)
class Parsed:
    value: str
    # A condition for each reason to reject the row. In a condition, $value stands for the parsed value.
    faults: dict[str, str] = field(default_factory=dict)


def with_extras(
    columns: Sequence[Column], names: Iterable[str], types: Mapping[str, str] = {}, *, verbatim: bool = False
) -> list[Column]:
    """Only a category is ever `verbatim`."""
    known = {column.name for column in columns}
    extras = {name: types.get(name, "category") for name in names if name not in known}
    return [
        *columns,
        *(
            Column(name=name, kind="text", verbatim=verbatim and kind == "category", feature_type=kind)
            for name, kind in extras.items()
        ),
    ]

"""SQL that turns cells into ids, times, amounts and flags, and tells why a cell cannot be used.

Each column is staged as text. One that the file stores as a time or a number skips the text, and goes to a
twin column instead.
"""

from dataclasses import dataclass, field
from typing import Literal

from afterclick.clock import DAY, iso, wall_clock
from afterclick.config.data import ReadingConfig
from afterclick.data.schema import EVENT_KINDS
from afterclick.data.workspace import identifier, literal, literals

Kind = Literal["id", "text", "time", "amount", "position", "flag", "event"]

MAX_ID_LENGTH = 256
FUTURE_TOLERANCE = DAY  # more than any mistaken time zone

TWIN_TYPES: dict[Kind, str] = {"time": "TIMESTAMPTZ", "amount": "DOUBLE"}

_EXACT_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}
_NO_NUMBER = literals(["na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"])
_TRUE = literals(["true", "t", "yes", "y", "1", "in stock", "in_stock"])
_FALSE = literals(["false", "f", "no", "n", "0", "out of stock", "out_of_stock"])
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y")


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    kind: Kind
    required: bool = False  # every file must have it
    nullable: bool = True

    @property
    def text(self) -> str:
        return identifier(self.name)

    @property
    def twin(self) -> str:
        return identifier(f"_typed_{self.name}")

    @property
    def shown(self) -> str:
        return f"coalesce({self.text}, {self.twin}::VARCHAR)" if self.kind in TWIN_TYPES else self.text


@dataclass(frozen=True)
class Ambiguity:
    """Two ways to read a column, between which only its other cells or a setting can decide."""

    readings: tuple[str, str]
    advice: str


@dataclass(frozen=True)
class Parsed:
    value: str
    # A condition for each reason to reject the row. In a condition, {} stands for the parsed value.
    faults: dict[str, str] = field(default_factory=dict)


def staged(column: Column, cell: str, cell_type: str, is_json: bool, reading: ReadingConfig) -> str:
    """The select list that stages a file's cell."""
    if column.kind == "time" and cell_type.startswith(("TIMESTAMP", "DATE")):
        return f"{cell}::TIMESTAMPTZ AS {column.twin}"
    if column.kind == "amount" and cell_type != "VARCHAR":
        return f"{cell}::DOUBLE AS {column.twin}"
    text = f"{cell}::VARCHAR"
    if column.kind == "id" and cell_type in _EXACT_UP_TO:
        # A float this large has lost digits. Written with an exponent, it is rejected.
        text = f"""CASE WHEN isnan({cell}) THEN NULL WHEN abs({cell}) >= {_EXACT_UP_TO[cell_type]}
            THEN printf('%.15e', {cell}) ELSE {text} END"""
    text = _trimmed(text, ", ".join(map(literal, ["", *reading.null_values])))
    twin = f", try_cast({cell} AS DOUBLE) AS {column.twin}" if column.kind == "amount" and is_json else ""
    return f"{text} AS {column.text}{twin}"


def _trimmed(text: str, blanks: str) -> str:
    """Null where it is one of the blanks. trim is slow, and few cells need it."""
    return f"""CASE WHEN contains({text}, ' ') OR contains({text}, chr(160))
        THEN CASE WHEN trim({text}) NOT IN ({blanks}) THEN trim({text}) END
        WHEN {text} NOT IN ({blanks}) THEN {text} END"""


def ambiguity(column: Column, reading: ReadingConfig) -> Ambiguity | None:
    if column.kind == "amount" and reading.decimal is None:
        point, comma = (f"CASE WHEN {column.twin} IS NULL THEN {_number(column.text, m)} END" for m in ".,")
        return Ambiguity((point, comma), 'Set data.decimal to "." or ",".')
    if column.kind == "time" and reading.time_format is None:
        advice = 'Set data.time_format, such as "%d/%m/%Y %H:%M" (day first) or "%m/%d/%Y %H:%M".'
        return Ambiguity((_numeric_date(column.text, "%d/%m"), _numeric_date(column.text, "%m/%d")), advice)
    return None


def parse(column: Column, reading: ReadingConfig, settled: str) -> Parsed:
    """`settled` is the reading that the column's `ambiguity` came to."""
    text = column.text
    match column.kind:
        case "id":
            rounded = f"contains({text}, '+') AND regexp_full_match({text}, '\\d(\\.\\d+)?[eE]\\+\\d\\d')"
            faults = {
                "was rounded as a number, so export it as text": rounded,
                f"is longer than {MAX_ID_LENGTH} characters": f"length({text}) > {MAX_ID_LENGTH}",
                "holds a NUL character": f"contains({text}, chr(0))",
            }
            return Parsed(_without_point_zero(text), faults)
        case "text":
            return Parsed(_without_point_zero(text))
        case "time":
            return _time(column, reading, settled)
        case "amount":
            number = _number(text, reading.decimal) if reading.decimal else settled
            faults = {
                "is not a number": f"{{}} IS NULL AND NOT list_contains({_NO_NUMBER}, lower({text}))",
                "is negative or infinite": "{} < 0 OR isinf({})",
            }
            return Parsed(f"nullif(coalesce({column.twin}, {number}), 'NaN'::DOUBLE)", faults)
        case "position":
            whole = f"try_cast(replace({text}, ',', '.') AS INTEGER)"
            faults = {
                "is not a number": f"{whole} IS NULL AND NOT list_contains({_NO_NUMBER}, lower({text}))"
            }
            return Parsed(f"CASE WHEN {whole} >= 0 THEN {whole} END", faults)
        case "flag":
            word = f"lower({_without_point_zero(text)})"
            flag = f"CASE WHEN {word} IN {_TRUE} THEN true WHEN {word} IN {_FALSE} THEN false END"
            return Parsed(flag, {"is neither true nor false": f"{{}} IS NULL AND {text} IS NOT NULL"})
        case "event":
            return _event(text, reading)


def _without_point_zero(text: str) -> str:
    """pandas saves the id 17850 as 17850.0 once its column has a gap."""
    return f"""CASE WHEN suffix({text}, '0') AND contains({text}, '.')
        THEN regexp_replace({text}, '^(-?\\d+)\\.0+$', '\\1') ELSE {text} END"""


def _event(text: str, reading: ReadingConfig) -> Parsed:
    kinds: dict[str, str] = {kind: kind for kind in EVENT_KINDS}
    kinds |= {name.strip().lower(): kind for kind, names in reading.event_names.items() for name in names}
    cases = " ".join(f"WHEN {literal(name)} THEN '{kind}'" for name, kind in kinds.items())
    fault = f"is not one of {', '.join(EVENT_KINDS)} (data.event_names maps others)"
    return Parsed(
        f"CASE lower({_without_point_zero(text)}) {cases} END",
        {fault: f"{{}} IS NULL AND {text} IS NOT NULL"},
    )


def _number(text: str, mark: str) -> str:
    group = "," if mark == "." else "."
    bare = f"regexp_replace(replace({text}, '−', '-'), '[\\p{{Sc}}\\p{{Z}}''’]', '', 'g')"
    pattern = f"[+-]?(\\d*|[1-9]\\d{{0,2}}([{group}]\\d{{3}})+)([{mark}]\\d*)?([eE][+-]?\\d+)?"
    return f"""CASE WHEN regexp_full_match({bare}, '{pattern}')
        THEN try_cast(replace(replace({bare}, '{group}', ''), ',', '.') AS DOUBLE) END"""


def _time(column: Column, reading: ReadingConfig, numeric_date: str) -> Parsed:
    text = column.text
    number = f"try_cast({text} AS DOUBLE)"  # exact to the microsecond until 2106
    if reading.time_format in ("seconds", "milliseconds"):
        parsed = _epoch(f"{number} * {1_000_000 if reading.time_format == 'seconds' else 1000}")
    elif reading.time_format:
        parsed = f"try_strptime({text}, {literal(reading.time_format)})::TIMESTAMPTZ"
    else:
        # From 1973 on, each unit has its own size. A smaller number may be 20240304 or a spreadsheet's day.
        micros = f"""CASE WHEN {number} >= 1e17 THEN {number} / 1000
            WHEN {number} >= 1e14 THEN {number}
            WHEN {number} >= 1e11 THEN {number} * 1000
            WHEN {number} >= 1e8 THEN {number} * 1000000 END"""
        parsed = f"""CASE WHEN {text} IS NULL THEN NULL
            WHEN regexp_matches({text}, '^\\d{{4}}[-/]') THEN {_iso(text)}
            ELSE coalesce({_epoch(micros)}, {numeric_date}, {_strptime(text, _NAMED_MONTHS)}) END"""
    faults = {
        "is not a time (data.time_format says how to read it)": f"{{}} IS NULL AND {text} IS NOT NULL",
        "is before 1970": "{} < TIMESTAMPTZ '1970-01-01 00:00:00Z'",
        "is in the future": f"{{}} > TIMESTAMPTZ '{iso(wall_clock() + FUTURE_TOLERANCE)}'",
    }
    return Parsed(f"coalesce({column.twin}, {parsed})", faults)


def _epoch(micros: str) -> str:
    return f"CASE WHEN abs({micros}) < 1e18 THEN make_timestamptz(({micros})::BIGINT) END"


def _iso(text: str) -> str:
    # DuckDB wants seconds before an offset, no space before it, and a point before the fraction.
    with_seconds = f"regexp_replace(replace({text}, ',', '.'), '([T ]\\d\\d?:\\d\\d) ?([Z+-])', '\\1:00\\2')"
    tidy = f"regexp_replace({with_seconds}, ' ([+-]\\d)', '\\1')"
    return f"coalesce(try_cast({text} AS TIMESTAMPTZ), try_cast({tidy} AS TIMESTAMPTZ))"


def _numeric_date(text: str, order: str) -> str:
    slashed = f"regexp_replace({text}, '^(\\d\\d?)[-.](\\d\\d?)[-.]', '\\1/\\2/')"
    cases = (
        f"WHEN regexp_matches({text}, '^(\\d\\d?[-./]){{2}}\\d{{{digits}}}') "
        f"THEN {_strptime(slashed, (f'{order}/{year}',))}"
        for digits, year in ((4, "%Y"), (2, "%y"))
    )
    return f"CASE {' '.join(cases)} END"


def _strptime(text: str, dates: tuple[str, ...]) -> str:
    tidy = f"replace({text}, ',', '')"
    plain = literals(date + clock for date in dates for clock in _CLOCKS if "%z" not in clock)
    with_offset = literals(date + clock for date in dates for clock in _CLOCKS if "%z" in clock)
    return f"coalesce(try_strptime({tidy}, {plain})::TIMESTAMPTZ, try_strptime({tidy}, {with_offset}))"

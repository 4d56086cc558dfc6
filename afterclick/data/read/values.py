"""SQL that turns cells into ids, amounts, flags and kinds, and tells why a cell cannot be used."""

from collections.abc import Sequence

from afterclick.config.data import ReadingConfig
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.quoting import literal, literals
from afterclick.data.read.columns import Ambiguity, Column, Parsed
from afterclick.data.read.relation import Field
from afterclick.data.read.times import parse_time, time_ambiguity

MAX_ID_LENGTH = 256

# What databases, pandas, JavaScript and GA4 write for no value. NA is also Namibia, so it is not here.
PLACEHOLDERS = (
    *("NULL", "null", "Null", "(null)", "<null>", "\\N", "None", "NaN", "nan", "NaT", "<NA>", "<nil>"),
    *("undefined", "(not set)", "(none)", "N/A", "n/a", "#N/A", "-", "[]", "{}", "[object Object]"),
    "00000000-0000-0000-0000-000000000000",
)

_EXACT_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}
_NO_NUMBER = literals(["na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"])
_TRUE = ["true", "t", "yes", "y", "1"]
_FALSE = ["false", "f", "no", "n", "0"]
# Google Merchant's, schema.org's, Shopify's and WooCommerce's words. Whatever can be ordered is available.
_IN_STOCK = """instock available availablefororder active preorder presale backorder onbackorder lowstock
    limitedavailability onlineonly madetoorder buildtoorder"""
_OUT_OF_STOCK = """outofstock soldout unavailable notavailable discontinued instoreonly inactive draft
    archived unlisted"""
CURRENCY = r"[A-Z]{1,2}\p{Sc}|[A-Z]{3}|zł|Kč|kr\.?|Ft|lei|Rs\.?|\p{Sc}"
_NESTED = r"""\[\s*(["'{\[\d].*|.*,.*)\]|\{\s*(["'].*|.*[,=].*)\}"""


def staged(column: Column, fields: Sequence[Field], reading: ReadingConfig) -> str:
    """The select list that stages a cell. Of several fields, the first that is filled counts."""
    texts, twins = zip(*(_text_and_twin(column, field, reading) for field in fields), strict=True)
    text, twin = texts[0], twins[0]
    if len(fields) > 1:
        absent = literals(placeholders(column, reading))
        filled = [f"({b} IS NOT NULL OR {a} NOT IN {absent})" for a, b in zip(texts, twins, strict=True)]
        text, twin = (
            f"CASE {' '.join(map('WHEN {} THEN {}'.format, filled, cells))} END" for cells in (texts, twins)
        )
    return f"{text} AS {column.text}" + (f", {twin} AS {column.twin}" if column.twin else "")


def placeholders(column: Column, reading: ReadingConfig) -> tuple[str, ...]:
    if column.verbatim or not reading.default_null_values:
        return ("",)
    return tuple(word for word in PLACEHOLDERS if word != "[]" or column.feature_type != "list")


def _text_and_twin(column: Column, field: Field, reading: ReadingConfig) -> tuple[str, str]:
    cell = field.sql
    if column.kind == "time" and field.type.startswith(("TIMESTAMP", "DATE")):
        return "NULL", f"{cell}::TIMESTAMPTZ"
    if column.kind == "amount" and field.type != "VARCHAR":
        return "NULL", f"{cell}::DOUBLE"
    text = f"{cell}::VARCHAR"
    if column.kind in ("id", "time") and field.type in _EXACT_UP_TO:
        # A float this large has lost digits. Written with an exponent, it is rejected.
        limit = "'inf'" if (column.kind, field.type) == ("time", "DOUBLE") else _EXACT_UP_TO[field.type]
        text = f"""CASE WHEN isnan({cell}) THEN NULL WHEN abs({cell}) >= {limit}
            THEN printf('%.6e', {cell}) ELSE {text} END"""
    number = "NULL"
    if column.kind == "amount" and field.json:
        number = f"CASE WHEN {cell} IS NOT NULL THEN try_cast({field.json}::VARCHAR AS DOUBLE) END"
    # A 0 that stands for no user must not turn "not in stock" into no answer.
    nulls = [
        word
        for word in reading.null_values
        if word != "0" or column.kind not in ("flag", "stock", "position")
    ]
    return trimmed(text, nulls), number


def trimmed(text: str, null_values: Sequence[str]) -> str:
    """Null where the cell is empty or one of `null_values`. trim is slow, and few cells need it."""
    blanks = ", ".join(map(literal, ["", *null_values]))
    bare = f"trim(trim({text}), chr(9) || chr(10) || ' ')"
    ends = " OR ".join(f"suffix({text}, chr({code}))" for code in (32, 160, 9))
    return f"""CASE WHEN {text} < '!' OR prefix({text}, chr(160)) OR {ends}
        THEN CASE WHEN {bare} NOT IN ({blanks}) THEN {bare} END
        WHEN {text} NOT IN ({blanks}) THEN {text} END"""


def ambiguity(column: Column, reading: ReadingConfig) -> Ambiguity | None:
    if column.kind == "amount" and reading.decimal is None:
        point, comma = (_number(column.text, mark) for mark in ".,")
        return Ambiguity((point, comma), 'Set data.decimal to "." or ",".', among=f"{column.twin} IS NULL")
    return time_ambiguity(column, reading) if column.kind == "time" else None


def parse(column: Column, reading: ReadingConfig, settled: str) -> Parsed:
    """`settled` is the reading that the column's `ambiguity` came to."""
    text = column.text
    match column.kind:
        case "id":
            return _id(text)
        case "text" if column.feature_type == "number" and reading.decimal == ",":
            return Parsed(f"replace({text}, ',', '.')")  # as a rank request spells it
        case "text":
            spaced = text if column.verbatim else f"replace({text}, chr(160), ' ')"
            return Parsed(_without_point_zero(spaced))
        case "time":
            return parse_time(column, reading, settled)
        case "amount":
            number = _number(text, reading.decimal) if reading.decimal else settled
            faults = {
                "is not a number": f"$value IS NULL AND NOT list_contains({_NO_NUMBER}, lower({text}))",
                "is negative or infinite": "$value < 0 OR isinf($value)",
            }
            read = f"coalesce({column.twin}, CASE WHEN {text} IS NOT NULL THEN {number} END)"
            return Parsed(f"nullif({read}, 'NaN'::DOUBLE)", faults)
        case "position":
            whole = f"try_cast(replace({text}, ',', '.') AS INTEGER)"
            faults = {
                "is not a number": f"{whole} IS NULL AND NOT list_contains({_NO_NUMBER}, lower({text}))"
            }
            return Parsed(f"CASE WHEN {whole} >= 0 THEN {whole} END", faults)
        case "flag":
            flag = _flag(f"lower({_without_point_zero(text)})", _TRUE, _FALSE)
            return Parsed(flag, {"is neither true nor false": f"$value IS NULL AND {text} IS NOT NULL"})
        case "stock":
            word = f"regexp_replace(lower({text}), '^https?://schema.org/|[ _-]', '', 'g')"
            known = _flag(word, _TRUE + _IN_STOCK.split(), _FALSE + _OUT_OF_STOCK.split())
            count = (
                f"CASE WHEN regexp_full_match({text}, '-?\\d+([.,]\\d+)?') THEN {text} ~ '[^-]*[1-9].*' END"
            )
            fault = "is not a count, true, false or a word such as in stock (data.columns can map it to null)"
            return Parsed(f"coalesce({count}, {known})", {fault: f"$value IS NULL AND {text} IS NOT NULL"})
        case "event":
            fault = f"is not one of {', '.join(EVENT_KINDS)} (data.event_names maps others)"
            return Parsed(kind_of(text, reading), {fault: f"$value IS NULL AND {text} IS NOT NULL"})


def kind_of(text: str, reading: ReadingConfig) -> str:
    """One of our kinds, or 'ignore', or null for an unknown name."""
    kinds: dict[str, str] = {kind: kind for kind in EVENT_KINDS}
    kinds |= {name.strip().lower(): kind for kind, names in reading.event_names.items() for name in names}
    others = f"ELSE CASE WHEN {text} IS NOT NULL THEN '{kinds.pop('*')}' END" if "*" in kinds else ""
    cases = " ".join(f"WHEN {literal(name)} THEN '{kind}'" for name, kind in kinds.items())
    # Most names are already in lower case, and lower is slow.
    return f"CASE {text} {cases} ELSE CASE {event_name(text)} {cases} {others} END END"


def event_name(text: str) -> str:
    return f"lower({_without_point_zero(text)})"


def _id(text: str) -> Parsed:
    rounded = r"\d([.,]\d+)?[eE]\+\d\d|\d\.\d{4,}[eE]\d\d?|(9[1-9]\d{14}|900[8-9]\d{12}|[1-9]\d{16,})\.0"
    faults = {
        "was rounded as a number, so export it as text": (
            f"CASE WHEN {text} < ':' AND (contains({text}, '+') OR contains({text}, '.')) "
            f"THEN regexp_full_match({text}, '{rounded}') END"
        ),
        "is a list or an object (data.columns can name a field in it, as in user.id)": (
            f"(prefix({text}, '[') OR prefix({text}, '{{')) "
            f"AND regexp_full_match({text}, {literal(_NESTED)}, 's')"
        ),
        f"is longer than {MAX_ID_LENGTH} characters": (
            f"strlen({text}) > {MAX_ID_LENGTH} AND length({text}) > {MAX_ID_LENGTH}"  # strlen is the quicker
        ),
        "holds a NUL character": f"contains({text}, chr(0))",
    }
    # ="007" is how an export keeps a spreadsheet from dropping the zeros.
    unwrapped = f"regexp_replace({text}, '^=\"([^\"]+)\"$', '\\1')"
    return Parsed(
        f"CASE WHEN prefix({text}, '=') THEN {unwrapped} ELSE {_without_point_zero(text)} END", faults
    )


def _without_point_zero(text: str) -> str:
    """pandas saves the id 17850 as 17850.0 once its column has a gap."""
    return f"""CASE WHEN {text} < ':' AND suffix({text}, '0') AND contains({text}, '.')
        THEN regexp_replace({text}, '^(-?\\d+)\\.0+$', '\\1') ELSE {text} END"""


def _flag(word: str, true: list[str], false: list[str]) -> str:
    return f"CASE WHEN {word} IN {literals(true)} THEN true WHEN {word} IN {literals(false)} THEN false END"


def _number(text: str, mark: str) -> str:
    group = "," if mark == "." else "."
    unsigned = f"regexp_replace(replace({text}, '−', '-'), '^(-?)(?:{CURRENCY})|(?:{CURRENCY})$', '\\1', 'g')"
    bare = f"regexp_replace({unsigned}, '[\\p{{Z}}''’]', '', 'g')"
    pattern = f"[+-]?(\\d*|[1-9]\\d{{0,2}}([{group}]\\d{{3}})+)([{mark}]\\d*)?([eE][+-]?\\d+)?"
    return f"""CASE WHEN regexp_full_match({bare}, '{pattern}')
        THEN try_cast(replace(replace({bare}, '{group}', ''), ',', '.') AS DOUBLE) END"""

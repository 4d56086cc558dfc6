"""SQL that turns text into instants."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from afterclick.clock import DAY, iso, wall_clock
from afterclick.config.data import ReadingConfig
from afterclick.data.quoting import literal, literals
from afterclick.data.read.columns import Ambiguity, Column, Parsed

FUTURE_TOLERANCE = DAY  # more than any mistaken time zone

_MICROS = {"seconds": 1_000_000, "milliseconds": 1000, "microseconds": 1}
_SPREADSHEET_1970 = 25_569
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y")
_COMPACT = r"20\d\d[01]\d[0-3]\d([T _-]?\d\d:?\d\d(:?\d\d(\.?\d{3})?)?Z?)?"
_ABBREVIATION = r"([T ]\d\d?:\d\d(?::\d\d)?(?:\.\d+)?(?: ?[AP]M)?) ?([A-Za-z]{3,5})( \d{4})?$"
# Zones whose abbreviations mean the same everywhere. BST, CST and IST do not.
_PLAIN_ZONES = (
    *("UTC", "GMT", "Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Europe/Moscow", "Asia/Tokyo"),
    *("America/New_York", "America/Denver", "America/Los_Angeles", "America/Anchorage", "Pacific/Honolulu"),
    *("Asia/Seoul", "Asia/Hong_Kong", "Australia/Sydney", "Australia/Perth", "Pacific/Auckland"),
)


def time_ambiguity(column: Column, reading: ReadingConfig) -> Ambiguity | None:
    if reading.time_format:
        return None
    text = _with_offset(column.text, reading.time_zone)
    return Ambiguity(
        (_numeric_date(text, "%d/%m"), _numeric_date(text, "%m/%d")),
        'Set data.time_format, such as "%d/%m/%Y %H:%M" (day first) or "%m/%d/%Y %H:%M".',
        among=f"regexp_matches({column.text}, '^\\d\\d?[-./]')",
    )


def parse_time(column: Column, reading: ReadingConfig, numeric_date: str) -> Parsed:
    cell, pattern = column.text, reading.time_format
    text = _with_offset(cell, reading.time_zone)
    number = f"try_cast({cell} AS DOUBLE)"  # exact to the microsecond until 2106
    if pattern in _MICROS:
        parsed = _epoch(f"{number} * {_MICROS[pattern]}")
    elif pattern == "spreadsheet":
        days = f"try_cast(replace({cell}, ',', '.') AS DOUBLE)"
        since_1970 = _epoch(f"round(({days} - {_SPREADSHEET_1970}) * {DAY // 1000}) * 1000")
        parsed = f"timezone('UTC', {since_1970})::TIMESTAMPTZ"  # it counts the days of a local calendar
    elif pattern and "%Z" in pattern:
        by_offset, by_name = literal(pattern.replace("%Z", "%z")), literal(pattern)
        parsed = f"""coalesce(try_strptime({text}, {by_offset}),
            CASE WHEN regexp_matches({cell}, '[a-z]/[A-Z]') THEN try_strptime({cell}, {by_name}) END)"""
    elif pattern:
        parsed = f"try_strptime({cell}, {literal(pattern)})::TIMESTAMPTZ"
    else:
        # Each unit has its own size. Milliseconds before 1990 are more likely a date such as 240513091436.
        micros = f"""CASE WHEN prefix({cell}, '0') THEN NULL WHEN {number} >= 6.3e17 THEN {number} / 1000
            WHEN {number} BETWEEN 6.3e14 AND 1e17 THEN {number}
            WHEN {number} BETWEEN 6.3e11 AND 1e14 THEN {number} * 1000
            WHEN {number} BETWEEN 1e8 AND 1e11 THEN {number} * 1000000 END"""
        parsed = f"""CASE WHEN {cell} IS NULL THEN NULL
            WHEN regexp_matches({cell}, '^\\d{{4}}[-/.]\\d\\d?[-/.]') THEN {_iso(text)}
            WHEN regexp_full_match({cell}, '{_COMPACT}') THEN {_compact(cell)}
            ELSE coalesce({_epoch(micros)}, {numeric_date}, {_strptime(text, _NAMED_MONTHS)}) END"""
    unread = f"$value IS NULL AND {cell} IS NOT NULL"
    faults = {
        "was rounded as a number, so export it as text": (
            f"{cell}[2] = '.' AND regexp_full_match({cell}, '\\d\\.\\d{{0,6}}[eE]\\+?\\d+')"
        ),
        "names a zone that has several meanings (set data.time_zone to the one that uses it)": (
            f"{unread} AND {text} = '' AND {not pattern or '%Z' in pattern}"
        ),
        "may be a spreadsheet's count of days (if so, set data.time_format to spreadsheet)": (
            f"{unread} AND {number} BETWEEN {_SPREADSHEET_1970} AND 60000"
        ),
        "is not a time (data.time_format says how to read it)": unread,
        "is before 1970": "$value < TIMESTAMPTZ '1970-01-01 00:00:00Z'",
        "is in the future (if it is misread, set data.time_format)": (
            f"$value > TIMESTAMPTZ '{iso(wall_clock() + FUTURE_TOLERANCE)}'"
        ),
    }
    return Parsed(f"coalesce({column.twin}, {parsed})", faults)


def _with_offset(text: str, zone: str) -> str:
    """An abbreviation becomes its offset, or empties the text. DuckDB would read BST as Bangladesh's time."""
    seasons = [datetime(2024, month, 15, tzinfo=UTC) for month in (1, 7)]
    times = (season.astimezone(ZoneInfo(name)) for name in (*_PLAIN_ZONES, zone) for season in seasons)
    offsets = {time.tzname(): f"{time:%z}" for time in times}
    cases = " ".join(f"WHEN '{name}' THEN '\\1 {offset}\\3'" for name, offset in offsets.items())
    replacement = f"CASE upper(regexp_extract({text}, '{_ABBREVIATION}', 2)) {cases} END"
    return f"""CASE WHEN regexp_matches({text}, '{_ABBREVIATION}')
        THEN coalesce(regexp_replace({text}, '{_ABBREVIATION}', {replacement}), '') ELSE {text} END"""


def _epoch(micros: str) -> str:
    return f"CASE WHEN abs({micros}) < 1e18 THEN make_timestamptz(({micros})::BIGINT) END"


def _compact(text: str) -> str:
    digits = f"rpad(regexp_replace({text}, '\\D', '', 'g'), 17, '0')"
    local = f"try_strptime({digits}, '%Y%m%d%H%M%S%g')"
    return f"CASE WHEN suffix({text}, 'Z') THEN timezone('UTC', {local}) ELSE {local}::TIMESTAMPTZ END"


def _iso(text: str) -> str:
    # DuckDB wants seconds before an offset, no space before it, and a point before the fraction.
    dashed = f"regexp_replace(replace({text}, ',', '.'), '^(\\d+)[./](\\d+)[./]', '\\1-\\2-')"
    with_seconds = f"regexp_replace({dashed}, '([T ]\\d\\d?:\\d\\d) ?([Z+-])', '\\1:00\\2')"
    offset = r" ?([+-]\d\d(:?\d\d)?)( [A-Z]+|\[.*\])?$"  # Go and Java add the zone's name
    tidy = f"regexp_replace({with_seconds}, '{offset}', '\\1')"
    return f"""CASE WHEN suffix({text}, 'M') OR suffix({text}, 'm') AND NOT regexp_matches({text}, '[a-z]/')
        THEN {_strptime(dashed, ("%Y-%m-%d",))}
        ELSE coalesce(try_cast({text} AS TIMESTAMPTZ), try_cast({tidy} AS TIMESTAMPTZ)) END"""


def _numeric_date(text: str, order: str) -> str:
    slashed = f"regexp_replace({text}, '^(\\d\\d?)[-.](\\d\\d?)[-.]', '\\1/\\2/')"
    cases = (
        f"WHEN regexp_matches({text}, '^(\\d\\d?[-./]){{2}}\\d{{{digits}}}') "
        f"THEN {_strptime(slashed, (f'{order}/{year}',))}"
        for digits, year in ((4, "%Y"), (2, "%y"))
    )
    return f"CASE {' '.join(cases)} END"


def _strptime(text: str, dates: tuple[str, ...]) -> str:
    tidy = f"replace(replace({text}, ',', ''), '\u202f', ' ')"
    plain = literals(date + clock for date in dates for clock in _CLOCKS)
    with_offset = literals(f"{date}{clock} %z" for date in dates for clock in _CLOCKS if clock)
    return f"coalesce(try_strptime({tidy}, {plain})::TIMESTAMPTZ, try_strptime({tidy}, {with_offset}))"

"""Open a CSV or TSV file. Its header gives the delimiter and the columns, so DuckDB guesses nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from afterclick.config.data import ReadingConfig
from afterclick.data.quoting import literal
from afterclick.data.read.quotes import Requoter, Splitter
from afterclick.data.read.relation import Field, HeaderScore, Lines, Relation, path_literal
from afterclick.data.read.streams import MAX_LINE, whole_lines
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

MAX_TITLE_LINES = 20
MAX_COLUMNS = 2000
DELIMITERS = (",", ";", "\t", "|")

_FILLED_LINE = re.compile(r'(?m)^[ \t,;|"]*+[^\n]')


@dataclass(frozen=True)
class _Header:
    names: list[str]
    splitter: Splitter
    start: int  # in the text
    end: int


def open_delimited(
    space: Workspace,
    blocks: Iterator[str],
    name: str,
    settings: ReadingConfig,
    given: tuple[str, ...] | None,
    score: HeaderScore,
) -> Relation:
    """`given` names the columns of a file that has no header."""
    blocks = whole_lines(blocks, name)
    head = next(blocks, "")
    header = _find_header(head, settings, given, score)
    if header is None:
        if next(blocks, None):
            raise InputError(f"{name} has no header in its first {MAX_LINE:,} characters.")
        return Relation(name=name, sql="", fields={}, lines=Lines(rows=0, title=head.count("\n")))
    width = _width(header, head)
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns.")
    _refuse_rows_above(header, head, name, settings.skip_lines)
    above = head.count("\n", 0, header.end)
    body = Requoter(header.splitter, width, multiline=settings.multiline is not False)
    copy = space.folder / "text.csv"
    with copy.open("w", encoding="utf-8", newline="") as target:
        target.writelines(body.copy(chain([head[header.end :]], blocks)))
    if settings.multiline is None and body.may_swallow_rows:
        raise InputError(
            f"{name}, line {above + body.first_whole}: a quote joins this line to others that look like "
            "rows. If they are rows, set data.multiline to false. If they are one cell, set it to true."
        )

    cells = [f"c{number}" for number in range(width)]
    named = {cell: text for cell, text in zip(cells, header.names, strict=False) if text}
    fields: dict[str, Field] = {}
    for cell, text in named.items():
        while text in fields:
            text += "_"  # another spelling of the same name
        fields[text] = Field(cell)
    scan = f"""read_csv(
        {path_literal(copy)}, auto_detect = false, header = false, hive_partitioning = false,
        columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}},
        delim = {literal(header.splitter.delimiter)}, quote = '"', escape = '"',
        new_line = '\\n', max_line_size = {8 * MAX_LINE}, buffer_size = {8 * MAX_LINE},
        parallel = {not body.joined}, store_rejects = true)"""
    repeated = " AND ".join(f"trim({cell}) = {literal(text)}" for cell, text in named.items())
    first, first_name = next(iter(named.items()))
    # In a file of one column, DuckDB takes an empty line for a row.
    rows, empty = (body.rows, body.empty) if width > 1 else (body.lines, 0)
    return Relation(
        name=name,
        sql=scan,
        fields=fields,
        lines=Lines(rows=rows, empty=empty, title=head.count("\n", 0, header.start)),
        blank=f"""CASE WHEN contains({first}, {literal(first_name)}) THEN ({repeated}) IS TRUE
            WHEN {first} >= '!' THEN false ELSE NOT regexp_matches(concat({", ".join(cells)}), '\\S') END""",
        faults=f"""
            SELECT line + {above}, trim(min(csv_line), chr(10)) AS text, CASE
                WHEN NOT regexp_matches(text, '[^\\s,;|"\\x1a]') THEN NULL
                WHEN min(error_type::VARCHAR) = 'MISSING COLUMNS' THEN 'has fewer cells than the header'
                ELSE 'has more cells than the header' END
            FROM reject_errors GROUP BY line""",
    )


def _find_header(
    head: str, settings: ReadingConfig, given: tuple[str, ...] | None, score: HeaderScore
) -> _Header | None:
    """The first line that names most of the wanted columns. With the names given, it is an empty one."""
    splitters = [Splitter(mark) for mark in ([settings.delimiter] if settings.delimiter else DELIMITERS)]
    top = next(islice(re.finditer("(?m)^", head), settings.skip_lines, None), None)
    filled = []
    for line in islice(_FILLED_LINE.finditer(head, top.start() if top else len(head)), MAX_TITLE_LINES + 1):
        for splitter in splitters:
            cells, end = splitter.split(head, line.start(), len(head))
            if any(names := [cell.strip() for cell in cells]):
                filled.append(_Header(names, splitter, line.start(), end))
    if not filled:
        return None
    if given:
        splitter = min(filled, key=lambda line: abs(len(line.names) - len(given))).splitter
        return _Header(list(given), splitter, filled[0].start, filled[0].start)
    best = max(filled, key=lambda line: (score(line.names), -line.start, len(line.names)))
    # With no name in common, the widest line is the one to show in the message.
    return best if score(best.names) else max(filled, key=lambda line: len(line.names))


def _refuse_rows_above(header: _Header, head: str, name: str, skipped: int) -> None:
    """A title is short. A line as full as the header is a row, as in a file that was sorted whole."""
    lines = head[: header.start].split("\n")[:-1]
    for number, line in enumerate(lines[skipped:], skipped + 1):
        cells, _ = header.splitter.split(line, 0, len(line))
        if len(cells) == len(header.names) and sum(map(bool, cells)) > 3 and re.search(r"\d{4}", line):
            raise InputError(
                f"{name}, line {number} looks like a row, but stands above the header. "
                f"Move the header up, or set data.skip_lines to {len(lines)} to pass over what is above it."
            )


def _width(header: _Header, head: str) -> int:
    """A delimiter at the end of the header adds a column only if the first row has it too."""
    named = max(number for number, name in enumerate(header.names, 1) if name)
    first_row, _ = header.splitter.split(head, header.end, len(head))
    return max(named, min(len(header.names), len(first_row)))

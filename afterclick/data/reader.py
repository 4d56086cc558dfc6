"""Read the files of one table into DuckDB, and set aside the rows that cannot be used."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from afterclick.config.data import ReadingConfig, Source
from afterclick.data.formats import Relation, blaming, open_source
from afterclick.data.rejects import Rejects
from afterclick.data.values import TWIN_TYPES, Column, ambiguity, parse, staged
from afterclick.data.workspace import Workspace, identifier, literal
from afterclick.errors import InputError


def plain_name(header: str) -> str:
    """`User ID`, `userId` and ` user_id` are one name."""
    return re.sub(r"[\W_]", "", header.casefold())


def find_column(names: Sequence[str], headers: Collection[str]) -> str | None:
    """The header that goes by the first of these names that any does."""
    by_plain_name = {plain_name(header): header for header in reversed(list(headers))}
    found = (name if name in headers else by_plain_name.get(plain_name(name) or name) for name in names)
    return next((header for header in found if header is not None), None)


@dataclass(frozen=True)
class _File:
    relation: Relation
    first_row: int  # in the staging table
    headers: dict[str, str]  # the file's name for each of our columns that it has


class TableReader:
    """Fills the DuckDB table `name` with the given columns, and `_source`: the index of the row's source."""

    def __init__(
        self, space: Workspace, name: str, columns: Sequence[Column], reading: ReadingConfig, rejects: Rejects
    ) -> None:
        self.space, self.name, self.columns = space, name, columns
        self.reading, self.rejects = reading, rejects
        self._files: list[_File] = []
        self._rows = 0

    @property
    def present(self) -> set[str]:
        """The columns that at least one file has."""
        return {column for file in self._files for column in file.headers}

    def read(self, sources: Sequence[Source], wanted: Collection[str] = ()) -> None:
        """Some file must have each `wanted` column, and each that the config maps."""
        twins = [f"{c.twin} {TWIN_TYPES[c.kind]}" for c in self.columns if c.kind in TWIN_TYPES]
        texts = [f"{c.text} VARCHAR" for c in self.columns]
        ours = ["_file INTEGER", "_source INTEGER", "_blank BOOLEAN"]
        self.space.run(f"CREATE TABLE staged ({', '.join(ours + texts + twins)})")
        mapped: dict[str, str] = {name: name for name in wanted}
        for index, source in enumerate(sources):
            mapping = self.reading.columns | source.columns
            self._stage_source(index, source, mapping)
            mapped |= mapping
        for column in self.columns:
            if column.name in mapped and column.name not in self.present and self._files:
                raise _missing(self._files[0].relation, column.name, mapped[column.name])
        with blaming(f"the {self.name}"):
            self._parse()
        self.space.run("DROP TABLE staged")

    def _stage_source(self, index: int, source: Source, mapping: dict[str, str]) -> None:
        names = {column.name: [mapping.get(column.name, column.name), column.name] for column in self.columns}

        def is_header(headers: list[str]) -> bool:
            found = [find_column(names[c.name], headers) is not None for c in self.columns if c.required]
            return 2 * sum(found) >= len(found)

        for relation in open_source(self.space, source, self.reading, is_header):
            with blaming(relation.name):
                if relation.types:  # an empty file, such as a quiet day's, has none
                    self._stage_file(relation, index, source, names)
                if relation.malformed and (relation.types or relation.is_json):
                    self.rejects.add_lines(self.name, relation.name, relation.malformed)

    def _stage_file(
        self, relation: Relation, index: int, source: Source, names: dict[str, list[str]]
    ) -> None:
        found = {name: find_column(options, relation.types) for name, options in names.items()}
        headers = {name: header for name, header in found.items() if header is not None}
        kind = source.event or self.reading.event or ("impression" if "clicked" in headers else None)
        cells = [f"{len(self._files)} AS _file", f"{index} AS _source", f"{relation.blank} AS _blank"]
        for column in self.columns:
            header = headers.get(column.name)
            if column.kind == "event" and kind and (source.event or header is None):
                cells.append(f"'{kind}' AS {column.text}")
            elif header is not None:
                cell_type = relation.types[header]
                cells.append(
                    staged(column, f"file.{identifier(header)}", cell_type, relation.is_json, self.reading)
                )
            elif column.required:
                raise _missing(relation, column.name, names[column.name][0])
        self._files.append(_File(relation, self._rows, headers))
        self._rows += self.space.value(
            f"INSERT INTO staged BY NAME SELECT {', '.join(cells)} FROM {relation.sql} AS file"
        )

    def _parse(self) -> None:
        values, faults = [], []
        for number, column in enumerate(self.columns):
            parsed = parse(column, self.reading, self._settle(column))
            values.append(f"{parsed.value} AS _{number}")
            conditions = parsed.faults | ({} if column.nullable else {"is missing": "{} IS NULL"})
            faults += [
                (column, reason, test.replace("{}", f"_{number}")) for reason, test in conditions.items()
            ]
        verdict = " ".join(f"WHEN {test} THEN {number}" for number, (_, _, test) in enumerate(faults))
        outputs = ", ".join(f"_{number} AS {column.text}" for number, column in enumerate(self.columns))
        self.space.run(f"""
            CREATE TABLE {self.name} AS
            SELECT {outputs}, _source, _row, (CASE {verdict} END)::TINYINT AS _fault
            FROM (SELECT *, rowid AS _row, {", ".join(values)} FROM staged WHERE NOT _blank)""")
        if any(column.kind == "event" for column in self.columns):
            self.rejects.ignored += self.space.value(f"DELETE FROM {self.name} WHERE event = 'ignore'")
        for (number,) in self.space.rows(
            f"SELECT DISTINCT _fault FROM {self.name} WHERE _fault >= 0 ORDER BY 1"
        ):
            column, reason, _ = faults[number]
            self._reject(column, reason, f"SELECT _row FROM {self.name} WHERE _fault = {number}")
        self.space.run(f"DELETE FROM {self.name} WHERE _fault >= 0")
        self.space.run(f"ALTER TABLE {self.name} DROP _fault; ALTER TABLE {self.name} DROP _row")
        self.rejects.kept[self.name] = self.space.value(f"SELECT count(*) FROM {self.name}")

    def _settle(self, column: Column) -> str:
        """The SQL for a column that has two readings, such as day first and month first."""
        doubt = ambiguity(column, self.reading)
        if doubt is None:
            return "NULL"
        first, second = doubt.readings
        only_first, only_second, disputed = self.space.row(f"""
            SELECT count(*) FILTER (a IS NOT NULL AND b IS NULL),
                count(*) FILTER (a IS NULL AND b IS NOT NULL), min(rowid) FILTER (a <> b)
            FROM (SELECT rowid, {first} AS a, {second} AS b FROM staged WHERE {column.text} IS NOT NULL)""")
        if disputed is None:
            return f"coalesce({first}, {second})"
        if bool(only_first) != bool(only_second):
            return first if only_first else second
        index, text = self.space.row(f"SELECT _file, {column.text} FROM staged WHERE rowid = {disputed}")
        file = self._files[index]
        raise InputError(
            f"{file.relation.name}, row {disputed - file.first_row + 1}: {file.headers[column.name]} "
            f"is {text!r}, which can be read in two ways. {doubt.advice}"
        )

    def _reject(self, column: Column, reason: str, rows: str) -> None:
        files = ", ".join(
            f"({number}, {literal(file.relation.name)}, {file.first_row}, "
            f"{literal(file.headers.get(column.name, column.name))})"
            for number, file in enumerate(self._files)
        )
        content = ", ".join(f"{literal(c.name)}, {c.shown}" for c in self.columns if c.name in self.present)
        self.rejects.add_rows(
            self.name,
            f"{column.name} {reason}",
            f"""SELECT _name, staged.rowid - _first + 1, _header, {column.shown}, json_object({content})
            FROM staged JOIN (VALUES {files}) AS files(_file, _name, _first, _header) USING (_file)
            WHERE staged.rowid IN ({rows})""",
        )


def _missing(relation: Relation, ours: str, theirs: str) -> InputError:
    headers = list(relation.types)
    nearest = get_close_matches(theirs, headers, n=1)
    example = f"{{{ours}: {nearest[0] if nearest else 'YOUR_COLUMN'}}}"
    advice = f"Rename it in the file, or name it in a config's data.columns, as in {example}."
    if ours == "event":
        advice += " If all rows are of one kind, set data.event."
    if len(headers) == 1:
        advice += " If the header was misread, set data.delimiter, or look for an unclosed quote."
    shown = ", ".join(header[:40] for header in headers[:40])
    return InputError(f"{relation.name} has no column {theirs!r}. Its columns are: {shown}. {advice}")

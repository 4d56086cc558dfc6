"""Copy the cells of a table's files into the DuckDB table `staged`, under our names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from afterclick.config.data import ReadingConfig, Source
from afterclick.data.read.accounts import Account, RowAccounts
from afterclick.data.read.columns import Column
from afterclick.data.read.delimited import MAX_COLUMNS
from afterclick.data.read.fields import Fields
from afterclick.data.read.formats import SourceFiles
from afterclick.data.read.mapping import Mapping
from afterclick.data.read.names import plain_name
from afterclick.data.read.relation import Field, Relation, blaming
from afterclick.data.read.values import staged
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError


@dataclass(frozen=True)
class File:
    name: str
    first_row: int  # in `staged`
    headers: dict[str, str]  # the file's name for each of our columns that it has


class Staging:
    """A row has `_file`, `_source`, and a `_role`: it is a record, a blank, or a line counted elsewhere."""

    def __init__(
        self,
        space: Workspace,
        table: str,
        columns: Sequence[Column],
        reading: ReadingConfig,
        accounts: RowAccounts,
        *,
        keep_others: bool = False,
    ) -> None:
        self.space, self.table, self.reading, self.accounts = space, table, reading, accounts
        self.columns, self.keep_others = list(columns), keep_others
        self.account = accounts.tables[table] = Account()
        self.files: list[File] = []
        self.present: dict[str, Column] = {}  # the columns that `staged` has
        self._rows = 0
        self._mapping = Mapping(table, reading.columns)
        self._headers: dict[str, bool] = {}  # whether each is used
        space.run("""
            CREATE TABLE staged (
                _file INTEGER, _source INTEGER, _role ENUM('record', 'blank', 'counted'), _origin BIGINT)""")

    def stage(
        self, sources: Sequence[Source], wanted: Collection[str] = (), elsewhere: Collection[str] = ()
    ) -> None:
        """Some file must have each `wanted` column, and each name that the config maps.

        A name in data.columns may be meant for another table only if its column is among `elsewhere`.
        """
        for index, source in enumerate(sources):
            self._stage_source(index, source)
        needed = {*wanted, *(column.name for column in self.columns if column.required)}
        self._mapping.check_columns(needed - self.present.keys())
        shared = {ours: theirs for ours, theirs in self.reading.columns.items() if ours not in elsewhere}
        self._mapping.check_names(shared, self.accounts.found)
        self.account.unused_columns = [header for header, used in self._headers.items() if not used]

    def add(self, column: Column) -> None:
        if column.name not in self.present:
            self.present[column.name] = column
            self.space.run(f"ALTER TABLE staged ADD {column.text} VARCHAR")
            if column.twin:
                self.space.run(f"ALTER TABLE staged ADD {column.twin} {column.type}")

    def _stage_source(self, index: int, source: Source) -> None:
        self._mapping.start(source)
        names, before = self._mapping.wanted_names(self.columns), len(self.files)
        files = SourceFiles(self.space, source, self.reading, self.table)
        self.account.skipped_files |= files.skipped
        for relation in files.open(lambda cells: len(names & set(map(plain_name, cells)))):
            self.account.files += 1
            with blaming(relation.name):
                self._stage_file(relation, index, source)
        self._mapping.check_names(source.columns, self._mapping.found)
        self.accounts.found |= self._mapping.found
        own = self.files[before:]
        for ours, theirs in self.account.columns.items():
            if 0 < len(lacking := [file.name for file in own if ours not in file.headers]) < len(own):
                note = f"{len(lacking):,} of {len(own):,} files have no {theirs[0]}, such as {lacking[0]}."
                self.accounts.notes.append(note)

    def _stage_file(self, relation: Relation, index: int, source: Source) -> None:
        if relation.lines:
            self.account.title_lines += relation.lines.title
        if not relation.fields:  # an empty file, such as a quiet day's
            return
        fields = Fields(self.space, relation)
        headers = self._mapping.match(self.columns, fields)
        if self.keep_others:
            headers |= self._others(fields)
        kind = source.event or self.reading.event or ("impression" if headers.get("clicked") else None)
        cells = []
        for column in self.columns:
            given = [fields[header] for header in headers[column.name]]
            if column.kind == "event" and kind and (source.event or not given):
                given = [Field(f"'{kind}'")]
            if given:
                self.add(column)
                cells.append(staged(column, given, self.reading))
                if self.keep_others and column.kind == "text" and self._holds_strings(relation, given[0]):
                    self.accounts.text_columns.add(column.name)
            elif column.required:
                self._mapping.require(column, fields)
        for ours, theirs in headers.items():
            if theirs and ours not in self.account.other_columns:
                self.account.columns[ours] = list(dict.fromkeys(self.account.columns.get(ours, []) + theirs))
        for header in relation.fields:
            self._headers[header] = header in fields.used or self._headers.get(header, False)
        self.files.append(File(relation.name, self._rows, {ours: h[0] for ours, h in headers.items() if h}))
        self._scan(relation, [f"{len(self.files) - 1} AS _file", f"{index} AS _source", *cells])

    def _others(self, fields: Fields) -> dict[str, list[str]]:
        """Names that start with _ are ours, as they are MongoDB's and Fivetran's."""
        taken = {plain_name(column.name) for column in self.columns} | {"rowid"}
        headers = {}
        for header in fields.relation.fields:
            if header not in fields.used and plain_name(header) not in taken and not header.startswith("_"):
                headers[header] = fields.find(header, chosen=True)
                taken.add(plain_name(header))
                self.columns.append(Column(name=header, kind="text"))
                self.account.other_columns.append(header)
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"The {self.table} have more than {MAX_COLUMNS:,} columns.")
        return headers

    def _holds_strings(self, relation: Relation, field: Field) -> bool:
        """JSON, Parquet and queries tell "12" from 12. CSV does not."""
        if field.json:
            return bool(self.space.value(f"SELECT bool_or(prefix({field.json}, '\"')) FROM {relation.sql}"))
        return field.type == "VARCHAR" and relation.lines is None

    def _scan(self, relation: Relation, cells: list[str]) -> None:
        self.space.run("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        rows = self.space.value(f"""
            INSERT INTO staged BY NAME SELECT {", ".join(cells)}, CASE
                WHEN {relation.broken} THEN 'counted' WHEN {relation.blank} THEN 'blank' ELSE 'record'
            END AS _role
            FROM {relation.sql}""")
        self._rows += rows
        if relation.faults and (faults := self.space.value(f"SELECT count(*) FROM ({relation.faults})")):
            rejected = self.accounts.reject_lines(self.table, relation.name, relation.faults)
            self.account.rejected += rejected
            self.account.blank += faults - rejected
            rows += 0 if relation.is_json else faults
        if relation.lines and rows != relation.lines.rows:
            raise InputError(
                f"Cannot read {relation.name}: it has {relation.lines.rows:,} rows, but {rows:,} were read."
            )
        empty = relation.lines.empty if relation.lines else 0
        self.account.rows += rows + empty
        self.account.blank += empty

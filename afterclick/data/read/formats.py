"""Open each file of a table, or its query, as a DuckDB relation."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from afterclick.config.data import ReadingConfig, Source
from afterclick.data.files import fetch, without_secrets
from afterclick.data.quoting import identifier, literal
from afterclick.data.read.delimited import open_delimited
from afterclick.data.read.json_files import STARTS_AS_JSON, has_json_lines, open_json
from afterclick.data.read.listing import list_files, partitions
from afterclick.data.read.names import plain_name
from afterclick.data.read.relation import Field, HeaderScore, Relation, blaming, path_literal
from afterclick.data.read.streams import open_bytes, reading_file, text_blocks
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

_PARQUET = b"PAR1\x15"
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"\xfd7zXZ|(?s:.{257})ustar[ \0]": "an archive",
    rb"ARROW1\0|FEA1": "Arrow or Feather",
    rb"Obj\x01": "Avro",
    rb"ORC[\0-\x08\n-\x1f]": "ORC",
    rb"SQLite format 3\0|PGDMP": "a database",
    rb"(\xef\xbb\xbf)?<(\?xml|!DOCTYPE|!doctype|html)": "XML or a web page",
}
_EXTENSION = re.compile(r"\.(?:csv|tsv|(json|jsonl|ndjson)|(parquet|pq))(?![a-z])", re.IGNORECASE)


class SourceFiles:
    """A source's files. Each relation must be scanned before the next is taken."""

    def __init__(self, space: Workspace, source: Source, reading: ReadingConfig, table: str) -> None:
        self.space, self.source, self.reading, self.table = space, source, reading, table
        self._local = source.map_paths(lambda path: fetch(path, space.folder))
        self._listing = list_files(self._local.path) if self._local.path else None
        self.skipped = (
            {self._name(f): why for f, why in self._listing.skipped.items()} if self._listing else {}
        )

    def open(self, score: HeaderScore) -> Iterator[Relation]:
        if self._listing is None:
            with blaming("the query"):
                yield _described(
                    self.space, "the query", f"({(self._local.sql or '').strip().rstrip(';')}\n)"
                )
            return
        for file in self._listing.files:
            name = self._name(file)
            with blaming(name), reading_file(name):
                relation = self._open(file, name, score)
            yield _with_partitions(relation, file)

    def _name(self, file: Path) -> str:
        if self._local == self.source:
            return str(file)
        url = without_secrets(self.source.path or "")
        return url if url.endswith(file.name) else f"{url} ({file.name})"

    def _open(self, file: Path, name: str, score: HeaderScore) -> Relation:
        with open_bytes(file) as stream:
            start = stream.read(4096)
        for signature, kind in _UNREADABLE.items():
            if re.match(signature, start):
                raise InputError(f"Cannot read {name}: it is {kind}. Give Parquet, CSV, TSV or JSON Lines.")
        json, parquet = (_EXTENSION.findall(file.name) or [("", "")])[-1]
        if start.startswith(_PARQUET) or (parquet and start):
            return _open_parquet(self.space, file, name)
        settings = self.reading.for_table(self.source)
        # JSON is UTF-8 by its standard, so an encoding that is meant for the CSV files must not reach it.
        encoding = (self.source.encoding or "utf-8") if json else settings.encoding
        try:
            blocks = text_blocks(file, encoding)
            head = next(blocks, "")
            if "\0" in head[:4]:
                raise UnicodeError
            blocks = chain([head] if head else [], blocks)
            if json or (not self.source.header and (STARTS_AS_JSON.match(head) or has_json_lines(head))):
                return open_json(self.space, blocks, name)
            return open_delimited(self.space, blocks, name, settings, self.source.header, score)
        except UnicodeError as error:
            key = "data" if self.table == "events" and not json else f"data.{self.table}"
            raise InputError(
                f"{name} is not {encoding} text. Set {key}.encoding, as in --set {key}.encoding=cp1252. "
                "What Windows calls Unicode is utf-16."
            ) from error


def _described(space: Workspace, name: str, sql: str) -> Relation:
    fields = {}
    for header, kind, *_ in space.rows(f"DESCRIBE FROM {sql}"):
        cell = f"file.{identifier(header)}"
        if kind == "JSON" or kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            fields[header] = Field(f"json_extract_string(to_json({cell}), '$')", json=f"to_json({cell})")
        elif kind == "BLOB":
            fields[header] = Field(f"coalesce(try(decode({cell})), {cell}::VARCHAR)")
        else:
            fields[header] = Field(cell, kind)
    return Relation(name=name, sql=f"{sql} AS file", fields=fields)


def _open_parquet(space: Workspace, file: Path, name: str) -> Relation:
    relation = _described(space, name, f"read_parquet({path_literal(file)}, hive_partitioning = false)")
    # Spark writes an instant as an INT96 in UTC, which DuckDB would take for a local time.
    for (header,) in space.rows(
        f"SELECT name FROM parquet_schema({path_literal(file)}) WHERE type = 'INT96'"
    ):
        if (field := relation.fields.get(header)) and field.type.startswith("TIMESTAMP"):
            relation.fields[header] = Field(f"timezone('UTC', {field.sql})", "TIMESTAMP WITH TIME ZONE")
    return relation


def _with_partitions(relation: Relation, file: Path) -> Relation:
    own = set(map(plain_name, relation.fields))
    constants = {
        key: Field("NULL" if value is None else literal(value))
        for key, value in partitions(file).items()
        if own and plain_name(key) not in own
    }
    return replace(relation, fields=relation.fields | constants)

"""Stage a stream's JSON messages as the rows of a file would be.

A file is judged as a whole: a name that no row has is a mistake, and some cells settle how others are read.
A stream is cut into batches by chance, so here nothing in one message changes how another is read.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa

from afterclick.data.read.columns import Column
from afterclick.data.read.fields import Fields
from afterclick.data.read.mapping import Mapping
from afterclick.data.read.names import plain_name, spellings
from afterclick.data.read.nested import pointer
from afterclick.data.read.reader import TableReader
from afterclick.data.read.relation import Field, Relation
from afterclick.data.read.staging import File
from afterclick.data.read.values import ambiguity, staged

_NAME = "the message"


class MessageReader(TableReader):
    """A message's index is its `rowid` in `staged`, and one less than its row among the rejects."""

    def stage_messages(self, objects: Sequence[str], keys: Collection[str]) -> None:
        """Each is the text of a JSON object, and `keys` are those at the top of any."""
        mapping = _EveryName(self.table, self.reading.columns)
        fields = _EverySpelling(self.space, self._open(objects, keys, mapping.wanted_names(self.columns)))
        headers, cells = mapping.match(self.columns, fields), ["0 AS _file", "0 AS _source"]
        for column in self.columns:
            given = [fields[header] for header in headers[column.name]]
            if column.kind == "event" and self.reading.event:
                given.append(Field(f"'{self.reading.event}'"))
            elif column.kind == "event":
                flags = (fields[header].sql for header in headers["clicked"])
                given += [Field(f"if({flag} IS NULL, NULL, 'impression')") for flag in flags]
            if given:
                self.add(column)
                cells.append(staged(column, given, self.reading))
        self.files.append(File(_NAME, 0, {ours: found[0] for ours, found in headers.items() if found}))
        self._scan(fields.relation, cells)

    def fill_within(self, key: str, names: Collection[str], rows: str = "true") -> None:
        """No message borrows cells from another."""

    def _open(self, objects: Sequence[str], keys: Collection[str], wanted: Collection[str]) -> Relation:
        columns, fields = ["true AS present"], dict[str, Field]()
        for key in sorted(keys):
            if key and "\0" not in key and any(name.startswith(plain_name(key)) for name in wanted):
                number, place = len(fields), f"(json, {pointer([key])})"
                columns += [f"json_extract_string{place} AS t{number}", f"json_extract{place} AS j{number}"]
                fields[key] = Field(f"t{number}", json=f"j{number}")
        self.space.db.register("objects", pa.table({"json": pa.array(objects, pa.string())}))
        self.space.run(f"CREATE TABLE messages AS SELECT {', '.join(columns)} FROM objects")
        return Relation(name=_NAME, sql="messages", fields=fields, is_json=True)

    def _choose_reading(self, column: Column) -> str:
        """Reject the cells whose two readings differ."""
        if (doubt := ambiguity(column, self.reading)) is None:
            return "NULL"
        rows = (
            f"SELECT rowid FROM staged WHERE _role = 'record' AND {column.text} IS NOT NULL AND {doubt.among}"
        )
        if not self.space.rows(f"{rows} LIMIT 1"):
            return "NULL"
        first, second = doubt.readings
        disputed = f"{rows} AND {first} <> {second}"
        self._reject(column, f"can be read in two ways. {doubt.advice}", disputed)
        self.space.run(f"UPDATE staged SET _role = 'counted' WHERE rowid IN ({disputed})")
        return f"coalesce({first}, {second})"


class _EverySpelling(Fields):
    """In each message, the exact spelling counts if it is filled, and else the first that is."""

    def __getitem__(self, header: str) -> Field:
        flat, nested = self.relation.fields.get(header), self.nested.get(header)
        if flat and nested:
            return Field(f"coalesce({flat.sql}, {nested.sql})", json=f"coalesce({flat.json}, {nested.json})")
        return super().__getitem__(header)

    def find(self, name: str, *, chosen: bool) -> list[str]:
        for header in self.parents(name):
            self.look_into(header)
        return spellings(name, self.relation.fields | (self.nested if "." in name else {}))


class _EveryName(Mapping):
    """Each place where a column may be is tried in every message."""

    def _mapped(self, column: Column, fields: Fields) -> list[str]:
        return _found(self.names[column.name] or (), fields)

    def _unmapped(self, column: Column, fields: Fields, items: list[str]) -> list[str]:
        places = dict.fromkeys(name.rpartition(".")[0] for name in self.names.get("item_id") or ())
        beside = (f"{place}.{column.name}" for place in places if place)
        return _found([column.name, *column.aliases, *beside], fields)


def _found(names: Sequence[str], fields: Fields) -> list[str]:
    return [header for name in names for header in fields.find(name.removesuffix("?"), chosen=True)]

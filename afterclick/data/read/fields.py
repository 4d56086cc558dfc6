"""Find the field of a file that a config's name stands for, or explain its absence."""

import re
from difflib import get_close_matches

from afterclick.data.read.names import endings, listed, spellings
from afterclick.data.read.nested import nested_fields
from afterclick.data.read.relation import Field, Relation
from afterclick.data.read.usual_names import COLUMNS
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError


class Fields:
    """A relation's columns, and the fields inside those that a name has led into."""

    def __init__(self, space: Workspace, relation: Relation) -> None:
        self.space, self.relation = space, relation
        self.nested: dict[str, Field] = {}
        self.used: set[str] = set()  # the relation's own columns that a name has led to
        self._opened: set[str] = set()

    def __getitem__(self, header: str) -> Field:
        return self.relation.fields.get(header) or self.nested[header]

    def has(self, name: str) -> bool:
        return bool(spellings(name, self.relation.fields))

    def parents(self, name: str) -> list[str]:
        """The columns that a dotted name may lie in."""
        ends = (dot.start() for dot in re.finditer(r"\.", name))
        return [header for end in ends for header in spellings(name[:end], self.relation.fields)]

    def look_into(self, header: str) -> None:
        if header not in self._opened:
            self._opened.add(header)
            self.nested |= nested_fields(self.space, self.relation, header)

    def find(self, name: str, *, chosen: bool) -> list[str]:
        """Every spelling of the name. Where two disagree in a row, only a `chosen` exact one will do."""
        found = []
        if name not in self.relation.fields:
            for header in self.parents(name):
                self.look_into(header)
            if found := spellings(name, self.nested) if "." in name else []:
                self.used.update(self.parents(name))
        found = found or spellings(name, self.relation.fields)
        self.used.update(found)
        if len(found) > 1 and self._disagree(found):
            if not (chosen and name in found):
                raise InputError(
                    f"{self.relation.name} has the columns {' and '.join(map(repr, found))}, which differ. "
                    "Name the right one in data.columns, exactly as it is spelt here."
                )
            self.used.difference_update(found[1:])
            return found[:1]
        return found

    def _disagree(self, headers: list[str]) -> bool:
        cells = ", ".join(f"nullif(trim({self[header].sql}::VARCHAR), '')" for header in headers)
        return bool(
            self.space.value(f"SELECT bool_or(least({cells}) <> greatest({cells})) FROM {self.relation.sql}")
        )

    def nesting(self) -> list[str]:
        """The columns that hold objects."""
        texts = [f"{field.sql}::VARCHAR" for field in self.relation.fields.values()]
        tests = ", ".join(f"bool_or(prefix({text}, '{{\"') OR prefix({text}, '[{{'))" for text in texts)
        found = self.space.row(f"SELECT {tests} FROM {self.relation.sql}")
        return [header for header, nests in zip(self.relation.fields, found, strict=True) if nests]

    def missing(self, ours: str, theirs: str, table: str) -> InputError:
        headers = list(self.relation.fields)
        known = [*headers, *self.nested]
        usual = [
            *COLUMNS.get(ours, ()),
            *(("id", "handle") if table != "events" and ours.endswith("_id") else ()),
        ]
        nearest = get_close_matches(theirs, known, n=1) if theirs != ours else []
        nearest += [header for name in usual for header in known if name in endings(header)]
        key = "data.columns" if table == "events" else f"data.{table}.columns"
        advice = f"Name the right one in {key}, as in {{{ours}: {[*nearest, 'YOUR_COLUMN'][0]}}}."
        if ours == "event":
            advice += " If all rows are of one kind, set data.event."
        if self.nested:
            advice += " A nested field is named with dots."
        elif self.relation.lines and not self.relation.is_json and not nearest:
            advice += f" {header_advice(table, len(headers))}"
        return InputError(
            f"{self.relation.name} has no column {theirs.removesuffix('?')!r}. "
            f"Its columns are: {listed(known)}. {advice}"
        )


def header_advice(table: str, width: int) -> str:
    if width == 1:
        return "If the header was misread, set data.delimiter, or data.skip_lines for a long title."
    return (
        f"If the file has no header, name its {width} columns in order in data.{table}.header, "
        f"as in --set 'data.{table}.header=[user_id, item_id, ...]'."
    )

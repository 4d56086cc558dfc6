"""The columns of a log that `init` may choose from, as text in the DuckDB table `sample`."""

from collections.abc import Sequence
from dataclasses import dataclass

from afterclick.config.data import DataConfig
from afterclick.data.quoting import literals
from afterclick.data.read.columns import Column
from afterclick.data.read.fields import Fields, header_advice
from afterclick.data.read.formats import SourceFiles
from afterclick.data.read.names import endings, listed, plain_name
from afterclick.data.read.relation import Relation, blaming
from afterclick.data.read.usual_names import ALL_COLUMNS
from afterclick.data.read.values import placeholders, trimmed
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

# Such fields of GA4 and Segment describe the device or the campaign, whatever they are called.
_ASIDE = ("context", "device", "geo", "trafficsource", "userproperties", "userltv", "traits", "integrations")


@dataclass(frozen=True)
class Choice:
    headers: tuple[str, ...]  # none maps our column to nothing
    reason: str = ""
    is_question: bool = False  # `reason` is then the question, and `headers` are the possible answers


class Sample:
    def __init__(self, space: Workspace, data: DataConfig) -> None:
        self.space, self.data = space, data
        self.headers: dict[str, None] = {}  # all that the files have at their top level
        self._cells: dict[str, str] = {}  # the column of `sample` for each field, however spelt
        self._kept: list[str] = []
        self.mapping = data.columns | data.events[0].columns
        self._wanted = ALL_COLUMNS | {plain_name(n) for names in self.mapping.values() for n in names or ()}
        space.run("CREATE TABLE sample (_row BOOLEAN)")
        files = SourceFiles(space, data.events[0], data, "events")
        self.skipped = files.skipped
        for relation in files.open(self._score):
            with blaming(relation.name):
                self._add(relation)
        self._filled = {header: self.count(f"{self.cell(header)} IS NOT NULL") for header in self._kept}

    def cell(self, *headers: str) -> str:
        """SQL for the first of these that is filled."""
        cells = [self._cells.get(_key(header), "NULL") for header in headers]
        return f"coalesce({', '.join([*cells, 'NULL::VARCHAR'])})"

    def count(self, condition: str) -> int:
        return int(self.space.value(f"SELECT count(*) FROM sample WHERE {condition}"))

    def share(self, condition: str, among: str) -> float:
        return self.count(f"({among}) AND ({condition})") / max(1, self.count(among))

    def named(self, names: Sequence[str]) -> list[str]:
        """The headers that go by these names and are not empty: in the names' order, and nested ones last."""
        ranks = {
            header: (
                endings(header)[0] not in names,
                min(names.index(e) for e in endings(header) if e in names),
            )
            for header, filled in self._filled.items()
            if filled and not set(names).isdisjoint(endings(header))
        }
        return sorted(ranks, key=lambda header: (ranks[header], header))

    def _score(self, cells: list[str]) -> int:
        """A row may hold one word, such as click, that is also a column's name."""
        known = len(self._wanted & set(map(plain_name, cells)))
        return known if known > 1 else 0

    def _add(self, relation: Relation) -> None:
        headers = list(relation.fields)
        if not headers:
            return
        if relation.lines and not relation.is_json and not self._score(headers) and _is_a_row(headers):
            raise InputError(
                f"{relation.name} starts with a row, not a header: {listed(headers)}. "
                + header_advice("events", len(headers))
            )
        self.headers |= dict.fromkeys(headers)
        fields = Fields(self.space, relation)
        for header in fields.nesting():
            if plain_name(header) not in _ASIDE:
                fields.look_into(header)
        parents = {name[:end] for name in fields.nested for end, mark in enumerate(name) if mark == "."}
        absent = literals(placeholders(Column(name="", kind="text"), self.data))
        values: dict[str, list[str]] = {}
        for header in [*headers, *fields.nested]:
            if header not in parents and self._wanted.intersection([plain_name(header), *endings(header)]):
                text = trimmed(f"{fields[header].sql}::VARCHAR", self.data.null_values)
                values.setdefault(self._cell_for(header), []).append(
                    f"CASE WHEN {text} NOT IN {absent} THEN {text} END"
                )
        cells = "".join(f", coalesce({', '.join(texts)}) AS {cell}" for cell, texts in values.items())
        self.space.run(f"""
            INSERT INTO sample BY NAME SELECT true AS _row {cells} FROM {relation.sql}
            WHERE NOT ({relation.broken} OR {relation.blank})""")

    def _cell_for(self, header: str) -> str:
        if (name := _key(header)) not in self._cells:
            self._cells[name] = f"s{len(self._cells)}"
            self._kept.append(header)
            self.space.run(f"ALTER TABLE sample ADD {self._cells[name]} VARCHAR")
        return self._cells[name]


def _key(header: str) -> str:
    return ".".join(map(plain_name, header.split(".")))


def _is_a_row(cells: list[str]) -> bool:
    """Every log has a time, and no header is one."""
    return any(cell[0].isdigit() and sum(map(str.isdigit, cell)) >= 6 for cell in cells)

"""Which fields of a file are each of our columns. A name that the config maps is never passed over."""

from collections.abc import Collection, Sequence

from afterclick.config.data import Columns, Source
from afterclick.data.read.columns import Column
from afterclick.data.read.fields import Fields
from afterclick.data.read.names import plain_name, spellings
from afterclick.errors import InputError

Pair = tuple[str, str]  # our name, and the config's


class Mapping:
    """For the files of one table. What some files lack is judged once all have been seen."""

    def __init__(self, table: str, shared: Columns) -> None:
        self.table, self.shared = table, shared
        self.names = shared  # with those of the source that is being read
        self.found: set[Pair] = set()  # in that source
        self._absences: dict[Pair, InputError] = {}
        self._stand_ins: dict[Pair, InputError] = {}
        self._distinct: set[Pair] = set()

    def start(self, source: Source) -> None:
        self.names, self.found = self.shared | source.columns, set()

    def wanted_names(self, columns: Sequence[Column]) -> set[str]:
        names = (n for c in columns for n in (c.name, *c.aliases, *(self.names.get(c.name) or ())))
        return set(map(plain_name, names))

    def match(self, columns: Sequence[Column], fields: Fields) -> dict[str, list[str]]:
        """The headers of each column, of which the first that is filled counts."""
        headers: dict[str, list[str]] = {}
        for column in columns:
            if column.name in self.names:
                headers[column.name] = self._mapped(column, fields)
            elif column.only_mapped:
                headers[column.name] = []
            else:
                headers[column.name] = self._unmapped(column, fields, headers.get("item_id", []))
        if "customer_id" not in self.names and headers.get("customer_id") == headers.get("user_id", []):
            headers["customer_id"] = []  # it stands for the user, so it links no visitors
        return headers

    def require(self, column: Column, fields: Fields) -> None:
        """A file lacks a required column. JSON leaves out empty keys, so there each row is judged alone."""
        names = self.names.get(column.name, (column.name,))
        if column.missing and names and (fields.relation.is_json or any(map(fields.parents, names))):
            return
        if column.missing or names is not None:
            raise fields.missing(column.name, (names or [column.name])[0], self.table)

    def check_names(self, columns: Columns, found: Collection[Pair]) -> None:
        for pair in ((ours, theirs) for ours, names in columns.items() for theirs in names or ()):
            if pair in self._absences and pair not in found and not pair[1].endswith("?"):
                raise self._absences[pair]

    def check_columns(self, lacking: Collection[str]) -> None:
        for (ours, _), error in self._absences.items():
            if ours in lacking:
                raise error
        # Our own name may stand in for the mapped one, but not once a file shows that they are two things.
        for pair in sorted(self._distinct & self._stand_ins.keys()):
            raise self._stand_ins[pair]

    def _mapped(self, column: Column, fields: Fields) -> list[str]:
        ours, names = column.name, self.names[column.name] or ()
        headers = [header for theirs in names for header in self._find(column, theirs, fields)]
        if names and fields.has(ours) and not spellings(ours, names):
            if headers:
                self._distinct.add((ours, names[0]))
            else:
                self._stand_ins.setdefault((ours, names[0]), fields.missing(ours, names[0], self.table))
                return fields.find(ours, chosen=False)
        return headers

    def _unmapped(self, column: Column, fields: Fields, items: list[str]) -> list[str]:
        """By its own name, then by an alias, then beside a nested item: properties.value."""
        if headers := self._find(column, column.name, fields):
            return headers
        for alias in column.aliases:
            if headers := fields.find(alias, chosen=False):
                return headers
        places = dict.fromkeys(item.rpartition(".")[0] for item in items if item in fields.nested)
        return [header for place in places for header in fields.find(f"{place}.{column.name}", chosen=False)]

    def _find(self, column: Column, theirs: str, fields: Fields) -> list[str]:
        pair = (column.name, theirs)
        if headers := fields.find(theirs.removesuffix("?") or theirs, chosen=column.name in self.names):
            self.found.add(pair)
        elif pair not in self._absences:
            is_needed = column.required and column.kind != "event" and not theirs.endswith("?")
            if is_needed and not fields.has(column.name):
                for header in fields.nesting():
                    fields.look_into(header)  # so that the message can suggest a nested field
            self._absences[pair] = fields.missing(*pair, self.table)
        return headers

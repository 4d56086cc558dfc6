"""Turn the staged cells into a table of values, and set aside the rows that cannot be used."""

from collections.abc import Collection, Mapping

from afterclick.data.quoting import literal
from afterclick.data.read.columns import Column, Parsed
from afterclick.data.read.relation import blaming
from afterclick.data.read.staging import Staging
from afterclick.data.read.values import CURRENCY, ambiguity, parse, placeholders
from afterclick.errors import InputError


class TableReader(Staging):
    """Call `stage` to copy the files into the table `staged`, then any clean-ups, then `finish`.

    `account` counts what became of this table's rows. `accounts` has the notes and rejects of all tables.
    """

    def drop_placeholders(self) -> None:
        """Empty the cells that only say "no value", such as NULL. Their rows stay."""
        for column in self.present.values():
            usual = ", ".join(map(literal, placeholders(column, self.reading)))
            rows = f"{column.text} IN ({usual}) AND _role = 'record'"
            count, words = self.space.row(
                f"SELECT count(*), list_sort(list(DISTINCT {column.text})) FROM staged WHERE {rows}"
            )
            if count:
                self.space.run(f"UPDATE staged SET {column.text} = NULL WHERE {rows}")
            if count and column.kind == "id":
                self.accounts.notes.append(
                    f"{count:,} cells of {column.name} in the {self.table} say {' or '.join(words)}, "
                    "and count as empty. If that is an id, set data.default_null_values to false."
                )

    def fill_within(self, key: str, names: Collection[str], rows: str = "true") -> None:
        """In the `rows` that meet this SQL, a blank cell takes the value on which those with its `key` agree.

        Shops write what belongs to a whole order or product on its first line only.
        """
        for column in (self.present[name] for name in names if name in self.present and key in self.present):
            # A cell is in the text column, or in its twin if the file stored a time or a number.
            cells = [cell for cell in (column.text, column.twin) if cell]
            blank = " AND ".join(f"staged.{cell} IS NULL" for cell in cells)
            self.space.run(f"""
                UPDATE staged SET {", ".join(f"{cell} = agreed.{cell}" for cell in cells)}
                FROM (
                    SELECT {key} AS _key, {", ".join(f"min({cell}) AS {cell}" for cell in cells)} FROM staged
                    WHERE _role = 'record' AND {key} IN (SELECT {key} FROM staged WHERE {blank})
                    GROUP BY 1 HAVING min({column.shown}) = max({column.shown})
                ) AS agreed
                WHERE staged.{key} = _key AND {blank} AND {rows}""")

    def ignore(self, name: str, rows: str) -> None:
        """Leave out the records that meet the SQL condition `rows`, and count them under the SQL `name`."""
        among = f"_role = 'record' AND {rows}"
        counts = self.space.rows(
            f"SELECT {name}, count(*) FROM staged WHERE {among} GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        if counts:
            self.account.ignored |= dict(counts)
            self.space.run(f"UPDATE staged SET _role = 'counted' WHERE {among}")

    def finish(
        self, *, using: Collection[str] = (), rules: Mapping[str, str] = {}, carry: Collection[str] = ()
    ) -> None:
        """Fill the table with our columns, `_source` and the expressions to `carry` over from `staged`.

        A column's rule is SQL for its final value, from $value and the named expressions in `using`.
        """
        with blaming(f"the {self.table}"):
            self._create_table(using, rules, carry)
        for column in (column for column in self.present.values() if column.kind == "amount"):
            self._note_currencies(column)
        self.account.blank += self.space.value("SELECT count(*) FROM staged WHERE _role = 'blank'")
        self.account.used = self.space.value(f"SELECT count(*) FROM {self.table}")
        self.account.check(self.table)
        self.space.run("DROP TABLE staged")

    def _note_currencies(self, column: Column) -> None:
        marks = self.space.rows(f"""
            SELECT DISTINCT regexp_extract({column.text}, '{CURRENCY}') AS mark FROM staged
            WHERE regexp_matches({column.text}, '\\d') AND mark <> '' ORDER BY 1 LIMIT 5""")
        if len(marks) > 1:
            self.accounts.notes.append(
                f"{column.name} is in {' and '.join(mark for (mark,) in marks)}. No currency is converted."
            )

    def _create_table(self, using: Collection[str], rules: Mapping[str, str], carry: Collection[str]) -> None:
        """Parse every record. One with a fault is rejected, for the first fault that it has."""
        table, values, faults = self.table, [], []
        for number, column in enumerate(self.columns):
            parsed = Parsed(f"NULL::{column.type}")
            if column.name in self.present:
                parsed = parse(column, self.reading, self._choose_reading(column))
            values.append(f"{rules.get(column.name, '$value').replace('$value', parsed.value)} AS _{number}")
            conditions = parsed.faults | ({"is missing": column.missing} if column.missing else {})
            faults += [
                (column, why, test.replace("$value", f"_{number}")) for why, test in conditions.items()
            ]
        verdict = " ".join(f"WHEN {test} THEN {number}" for number, (_, _, test) in enumerate(faults))
        outputs = [f"_{number} AS {column.text}" for number, column in enumerate(self.columns)]
        self.space.run(f"""
            CREATE TABLE {table} AS
            SELECT {", ".join([*outputs, *carry])}, _source, _row, (CASE {verdict} END)::SMALLINT AS _fault
            FROM (
                SELECT *, {", ".join(values)}
                FROM (SELECT *, rowid AS _row, {", ".join(using)} FROM staged WHERE _role = 'record'))""")
        for (number,) in self.space.rows(f"SELECT DISTINCT _fault FROM {table} WHERE _fault >= 0 ORDER BY 1"):
            column, reason, _ = faults[number]
            self._reject(column, reason, f"SELECT _row FROM {table} WHERE _fault = {number}")
        self.space.run(f"DELETE FROM {table} WHERE _fault >= 0")
        self.space.run(f"ALTER TABLE {table} DROP _fault; ALTER TABLE {table} DROP _row")

    def _choose_reading(self, column: Column) -> str:
        """The SQL for cells that have two readings, such as day first and month first. NULL if none has.

        If the readings disagree, the one that alone fits some cells wins. Failing that, the user must say.
        """
        doubt = ambiguity(column, self.reading)
        rows = (
            f"staged WHERE _role = 'record' AND {column.text} IS NOT NULL AND {doubt.among}" if doubt else ""
        )
        if doubt is None or not self.space.rows(f"SELECT 1 FROM {rows} LIMIT 1"):
            return "NULL"
        first, second = doubt.readings
        only_first, only_second, disputed = self.space.row(f"""
            SELECT count(*) FILTER (a IS NOT NULL AND b IS NULL),
                count(*) FILTER (a IS NULL AND b IS NOT NULL), min(rowid) FILTER (a <> b)
            FROM (SELECT rowid, {first} AS a, {second} AS b FROM {rows})""")
        if disputed is None:
            return f"coalesce({first}, {second})"
        if bool(only_first) != bool(only_second):
            return first if only_first else second
        index, row, text = self.space.row(
            f"SELECT _file, coalesce(_origin, rowid), {column.text} FROM staged WHERE rowid = {disputed}"
        )
        file = self.files[index]
        raise InputError(
            f"{file.name}, row {row - file.first_row + 1}: {file.headers.get(column.name, column.name)} "
            f"is {text!r}, which can be read in two ways. {doubt.advice}"
        )

    def _reject(self, column: Column, reason: str, rows: str) -> None:
        """Record the staged rows that the query `rows` gives, each with its file and its row number there."""
        files = ", ".join(
            f"({number}, {literal(file.name)}, {file.first_row}, "
            f"{literal(file.headers.get(column.name, column.name))})"
            for number, file in enumerate(self.files)
        )
        content = ", ".join(f"{literal(c.name)}, {c.shown}" for c in self.present.values())
        self.account.rejected += self.accounts.reject_rows(
            self.table,
            f"{column.name} {reason}",
            f"""SELECT _name, coalesce(_origin, staged.rowid) - _first + 1, _header,
                {column.shown if column.name in self.present else "NULL"}, json_object({content})
            FROM staged JOIN (VALUES {files}) AS files(_file, _name, _first, _header) USING (_file)
            WHERE staged.rowid IN ({rows})""",
        )

"""The rows that could not be used, each with its place and its reason."""

from afterclick.data.workspace import Workspace, literal
from afterclick.errors import InputError
from afterclick.storage import Location

SHOWN_REASONS, SHOWN_ROWS = 4, 3


class Rejects:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.kept: dict[str, int] = {}  # usable rows by table
        self.ignored = 0  # events of the kinds that the config leaves out
        space.run("""
            CREATE TABLE rejects (
                "table" VARCHAR, reason VARCHAR, file VARCHAR, "row" BIGINT, header VARCHAR, value VARCHAR,
                content VARCHAR)""")

    def add_rows(self, table: str, reason: str, query: str) -> None:
        """`query` selects each row's file, number, offending header and value, and content."""
        self.space.run(f"INSERT INTO rejects SELECT '{table}', {literal(reason)}, * FROM ({query})")

    def add_lines(self, table: str, file: str, query: str) -> None:
        """`query` selects the number, text and fault of each line that could not be split into cells."""
        lines = f"({query}) AS lines(number, text, fault)"
        if runaway := self.space.value(
            f"SELECT min(number) FROM {lines} WHERE fault LIKE '%quote' AND contains(text, chr(10))"
        ):
            raise InputError(f"{file}, line {runaway}: a stray quote swallows the lines after it. Remove it.")
        self.space.run(f"""
            INSERT INTO rejects SELECT '{table}', 'line ' || fault, {literal(file)}, number, NULL, text,
                json_object('line', text) FROM {lines}""")

    def by_reason(self) -> dict[str, int]:
        return dict(
            self.space.rows("""
                SELECT CASE "table" WHEN 'events' THEN '' ELSE "table" || ': ' END || reason, count(*)
                FROM rejects GROUP BY 1 ORDER BY 2 DESC, 1""")
        )

    def share(self, table: str) -> float:
        rejected: int = self.space.value(f"SELECT count(*) FROM rejects WHERE \"table\" = '{table}'")
        return rejected / max(1, rejected + self.kept.get(table, 0))

    def examples(self, table: str) -> str:
        """The commonest reasons, each with its first rows."""
        lines = []
        for reason, count, rows in self.space.rows(f"""
            SELECT reason, count(*), min((file, "row", header, left(value, 80)), {SHOWN_ROWS}) FROM rejects
            WHERE "table" = '{table}' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {SHOWN_REASONS}"""):
            lines.append(f"\n  {reason}, in {count:,} {'row' if count == 1 else 'rows'}:")
            for file, row, header, value in rows:
                place = f"row {row}, column {header}" if header else f"line {row}"
                lines.append(f"\n    {file}, {place}" + ("" if value is None else f": {value!r}"))
        return "".join(lines)

    def save(self, target: Location) -> None:
        """As CSV. The content is a JSON object, so that a spreadsheet takes none of it for a formula."""
        path = self.space.folder / "rejects.csv"
        self.space.run(f"""
            COPY (SELECT "table", file, "row", reason, content FROM rejects ORDER BY ALL)
            TO {literal(str(path))} (HEADER)""")
        with target.writing() as stream, path.open("rb") as file:
            stream.upload(file)

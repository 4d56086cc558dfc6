"""What became of every file and row: used, ignored by name, or rejected with its place and reason."""

from dataclasses import dataclass, field

from afterclick.data.quoting import literal
from afterclick.data.workspace import Workspace
from afterclick.errors import AfterclickError
from afterclick.storage import Location

SHOWN_REASONS, SHOWN_ROWS = 4, 3


@dataclass(kw_only=True)
class Account:
    """Of one table. rows + from_lists = used + ignored + rejected + blank."""

    files: int = 0
    skipped_files: dict[str, str] = field(default_factory=dict)  # each with its reason
    title_lines: int = 0  # above the headers, and not among the rows
    rows: int = 0
    from_lists: int = 0  # how many more rows there are once each listed item has its own
    used: int = 0
    ignored: dict[str, int] = field(default_factory=dict)  # by name
    rejected: int = 0
    blank: int = 0  # or a repeat of the header
    columns: dict[str, list[str]] = field(default_factory=dict)  # the files' names for each of ours
    other_columns: list[str] = field(default_factory=list)  # kept under their own names
    unused_columns: list[str] = field(default_factory=list)

    def check(self, table: str) -> None:
        if self.rows + self.from_lists != self.used + sum(self.ignored.values()) + self.rejected + self.blank:
            raise AfterclickError(f"Rows of the {table} went missing, which is afterclick's fault: {self}")

    def ignore(self, name: str, count: int) -> None:
        """Take rows off those that are used."""
        if count:
            self.used -= count
            self.ignored[name] = self.ignored.get(name, 0) + count


class RowAccounts:
    def __init__(self, space: Workspace) -> None:
        self.space = space
        self.tables: dict[str, Account] = {}  # by table
        self.notes: list[str] = []  # what reading did that the user should know of
        self.found: set[tuple[str, str]] = set()  # each pair of our name and the config's that a file has
        self.text_columns: set[str] = set()  # of the catalogue's own, those that a file stores as strings
        space.run("""
            CREATE TABLE rejects (
                "table" VARCHAR, reason VARCHAR, file VARCHAR, "row" BIGINT, header VARCHAR, value VARCHAR,
                content VARCHAR)""")

    def reject_rows(self, table: str, reason: str, query: str) -> int:
        """`query` selects each row's file, number, offending header and value, and content."""
        return int(
            self.space.value(f"INSERT INTO rejects SELECT '{table}', {literal(reason)}, * FROM ({query})")
        )

    def reject_lines(self, table: str, file: str, query: str) -> int:
        """`query` selects the number, text and fault of each line that could not be split into cells."""
        return int(
            self.space.value(f"""
                INSERT INTO rejects SELECT '{table}', 'line ' || fault, {literal(file)}, number, NULL, text,
                    json_object('line', text)
                FROM ({query}) AS lines(number, text, fault) WHERE fault IS NOT NULL""")
        )

    def by_reason(self) -> dict[str, int]:
        return dict(
            self.space.rows("""
                SELECT CASE "table" WHEN 'events' THEN '' ELSE "table" || ': ' END || reason, count(*)
                FROM rejects GROUP BY 1 ORDER BY 2 DESC, 1""")
        )

    def share(self, table: str) -> float:
        account = self.tables[table]
        return account.rejected / max(1, account.rejected + account.used)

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

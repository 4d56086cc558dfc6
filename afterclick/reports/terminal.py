"""Tables for the terminal. Cells are plain text, so brackets in a name are never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def text(content: str, style: str = "") -> Text:
    """Clients name scenarios, so control characters are kept from reaching the terminal."""
    return Text("".join(letter if letter.isprintable() else "?" for letter in content), style)


def table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str | Text]], *, numeric: bool = False
) -> Table:
    result = Table(title=text(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        result.add_column(text(name), justify="right" if numeric and index else "left", overflow="fold")
    for row in rows:
        result.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    return result

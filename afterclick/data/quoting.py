"""Text and names, quoted for SQL."""

from collections.abc import Iterable


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def one_of(texts: Iterable[str]) -> str:
    """What follows IN, in SQLite, PostgreSQL and DuckDB alike."""
    return f"({', '.join(map(literal, texts))})"


def identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))

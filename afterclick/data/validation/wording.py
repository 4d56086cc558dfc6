"""Phrases that the advice of several checks uses."""

from afterclick.config.data import DataConfig
from afterclick.data.files import without_secrets
from afterclick.data.workspace import Workspace


def examples(space: Workspace, value: str, rows: str) -> str:
    return ", ".join(
        repr(text) for (text,) in space.rows(f"SELECT DISTINCT {value} FROM {rows} ORDER BY 1 LIMIT 3")
    )


def event_files(data: DataConfig) -> str:
    return ", ".join(without_secrets(source.path) if source.path else "the query" for source in data.events)

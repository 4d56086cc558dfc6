"""Options and output that all commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

from afterclick.errors import InputError
from afterclick.settings import Settings

Home = Annotated[
    Path | None,
    typer.Option(
        "--home", metavar="DIR", help="Where state is kept. Default: AFTERCLICK_HOME, else ./.afterclick."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key, such as train.epochs=5."),
]


def settings_in_use(home: Path | None) -> Settings:
    """For commands that need earlier state: opening a database in the wrong folder would create one there."""
    settings = Settings.from_environment(home)
    if folder := settings.folder_without_database:
        raise InputError(
            f"Nothing is kept in {folder}. "
            "Name the right folder with --home, or start with `afterclick run CONFIG`."
        )
    return settings


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, allow_nan=False))


def write_page(path: Path, html: str, *, advice: str) -> None:
    """`advice` says what to do if it cannot be written."""
    from afterclick.storage import Location

    try:
        Location(str(path)).write_bytes(html.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. {advice}") from error

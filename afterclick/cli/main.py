"""The `afterclick` command."""

import sys
from typing import Annotated

import typer

from afterclick.cli import (
    analysis,
    data,
    demo,
    deployment,
    diagnose,
    feast,
    integrations,
    online,
    pipeline,
    recommend,
    rules,
    serve,
)
from afterclick.errors import AfterclickError
from afterclick.startup import collect_garbage_less_often

app = typer.Typer(
    help="Decide what to show after a click, and prove that each new model beats the last.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    demo,
    data,
    pipeline,
    analysis,
    diagnose,
    serve,
    recommend,
    deployment,
    rules,
    online,
    integrations,
    feast,
):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("afterclick"))
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    collect_garbage_less_often()
    try:
        app()
    except AfterclickError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)

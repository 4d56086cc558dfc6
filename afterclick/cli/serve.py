"""The command that starts the API."""

import typer

app = typer.Typer()

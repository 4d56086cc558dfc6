"""Commands that read and check a log."""

import typer

app = typer.Typer()

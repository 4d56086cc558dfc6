"""Commands that look into a log."""

import typer

app = typer.Typer()

"""Commands that maintain the catalogue and the event log."""

import typer

app = typer.Typer()

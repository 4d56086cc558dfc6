"""Commands that compare models offline."""

import typer

app = typer.Typer()

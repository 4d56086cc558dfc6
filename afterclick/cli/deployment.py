"""Commands that show and change what is live."""

import typer

app = typer.Typer()

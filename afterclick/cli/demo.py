"""Commands that use the simulated shop."""

import typer

app = typer.Typer()

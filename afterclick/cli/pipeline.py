"""Commands that run the pipeline, here or on Kubeflow."""

import typer

app = typer.Typer()

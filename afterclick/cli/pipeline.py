"""Commands that run the pipeline, here or on Kubeflow."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, ConfigFile, Home, Overrides, print_json
from afterclick.errors import InputError
from afterclick.settings import Settings

app = typer.Typer()

IMAGE = "afterclick:cpu"
TRAINING_CLUSTER = "http://afterclick-training-head-svc.afterclick:8265"

Image = Annotated[str, typer.Option(help="The CPU image, as the cluster pulls it.")]
RayAddress = Annotated[
    str, typer.Option(metavar="URL", help="The training cluster's job server, as a step's pod reaches it.")
]


@app.command()
def run(config: ConfigFile, overrides: Overrides = None, home: Home = None, as_json: AsJson = False) -> None:
    """Run the pipeline here: validate, features, train, evaluate, gate, then materialize and deploy."""
    from rich.console import Console

    from afterclick.config.load import load_config
    from afterclick.pipelines.local import run_pipeline

    settings = Settings.from_environment(home)
    result = run_pipeline(load_config(config, overrides), settings, Console(stderr=True))
    if as_json:
        return print_json(result.model_dump(mode="json"))
    auc = "undefined" if result.test.auc is None else f"{result.test.auc:.4f}"
    typer.echo(
        f"{result.version} ({result.model}): test AUC {auc} on {result.test.impressions:,} impressions"
    )
    typer.echo(f"{result.status.capitalize()}: {result.reason}")
    return typer.echo(f"Report:      {result.report}\nPredictions: {result.predictions}")


@app.command("compile")
def compile_(
    config: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The YAML file to write.")],
    image: Image = IMAGE,
    ray_address: RayAddress = TRAINING_CLUSTER,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write the pipeline for Kubeflow. Local data files are uploaded to AFTERCLICK_STORAGE_URL, if set."""
    from afterclick.config.load import load_config
    from afterclick.pipelines.cluster import Cluster, compile_pipeline

    cluster = Cluster(image=image, ray_address=ray_address)
    local = compile_pipeline(load_config(config, overrides), Settings.from_environment(home), cluster, output)
    for path in local:
        typer.echo(f"Warning: a pod cannot read {path}. Set AFTERCLICK_STORAGE_URL to upload it.", err=True)
    if as_json:
        return print_json({"pipeline": str(output.absolute()), "local_paths": local})
    return typer.echo(f"Wrote {output}")


@app.command()
def submit(
    config: ConfigFile,
    host: Annotated[str, typer.Option(metavar="URL", help="Kubeflow Pipelines' address.")],
    image: Image = IMAGE,
    ray_address: RayAddress = TRAINING_CLUSTER,
    namespace: Annotated[str | None, typer.Option(help="Your profile, on a multi-user Kubeflow.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the run, and fail if it does.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait.")] = 86_400,
    cron: Annotated[
        str | None,
        typer.Option(help="Create a recurring run. Six fields, seconds first: '0 0 3 * * *' is 03:00 daily."),
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Upload the pipeline and its local data files, and start it. KUBEFLOW_TOKEN is the bearer token."""
    from afterclick.config.load import load_config
    from afterclick.pipelines.cluster import Cluster
    from afterclick.pipelines.kubeflow import Kubeflow

    if cron is not None and wait:
        raise InputError("A recurring run never ends, so --cron cannot go with --wait.")
    if cron is not None and len(cron.split()) != 6:
        raise InputError(f"--cron takes six fields, seconds first, such as '0 0 3 * * *', not {cron!r}.")
    loaded = load_config(config, overrides)
    kubeflow = Kubeflow(host, namespace=namespace, token=os.environ.get("KUBEFLOW_TOKEN"))
    cluster = Cluster(image=image, ray_address=ray_address)
    submission = kubeflow.submit(loaded, Settings.from_environment(home), cluster, cron)
    if wait:
        kubeflow.wait(submission, timeout)
    state = "succeeded" if wait else "scheduled" if cron else "started"
    if as_json:
        return print_json(asdict(submission) | {"state": state})
    return typer.echo(f"The {submission.kind} has {'been ' if cron else ''}{state}: {submission.url}")

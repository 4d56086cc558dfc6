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
    _run_here(config, overrides, home, as_json, retrain=False)


@app.command()
def retrain(
    config: ConfigFile, overrides: Overrides = None, home: Home = None, as_json: AsJson = False
) -> None:
    """Train every live recipe on the config's newest data, and replace the live models together."""
    _run_here(config, overrides, home, as_json, retrain=True)


@app.command("compile")
def compile_(
    config: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The YAML file to write.")],
    image: Image = IMAGE,
    ray_address: RayAddress = TRAINING_CLUSTER,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Do as `retrain` does, for a recurring run.")
    ] = False,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write the pipeline for Kubeflow. Local data files are uploaded to AFTERCLICK_STORAGE_URL, if set."""
    from afterclick.config.load import load_config
    from afterclick.pipelines.cluster import Cluster, compile_pipeline

    cluster = Cluster(image=image, ray_address=ray_address)
    loaded, settings = load_config(config, overrides), Settings.from_environment(home)
    local = compile_pipeline(loaded, settings, cluster, output, retrain=retrain)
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
        typer.Option(help="Retrain on a schedule. Six fields, seconds first: '0 0 3 * * *' is 03:00 daily."),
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


def _run_here(
    config: Path, overrides: list[str] | None, home: Path | None, as_json: bool, *, retrain: bool
) -> None:
    from rich.console import Console

    from afterclick.config.load import load_config
    from afterclick.pipelines.local import run_pipeline

    loaded, settings = load_config(config, overrides), Settings.from_environment(home)
    result = run_pipeline(loaded, settings, Console(stderr=True), retrain=retrain)
    for note in result.notes:
        if note not in result.reason:
            typer.echo(f"Note: {note}", err=True)
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    for model in result.models:
        auc = "undefined" if model.test.auc is None else f"{model.test.auc:.4f}"
        typer.echo(
            f"{model.version} ({model.model}): test AUC {auc} on {model.test.impressions:,} impressions"
        )
        sales = model.sales
        if sales and sales.auc:
            typer.echo(
                f"Its order for {model.objective}: AUC {sales.auc.value:.4f} on {sales.purchases:,} purchases"
            )
        for which, lists in {"": model.lists, f" for {model.objective}": sales and sales.lists}.items():
            if lists:
                others = ", ".join(f"{n.replace('_', '-')} {b.hit:.3f}" for n, b in lists.baselines.items())
                typer.echo(f"Lists of 20{which}: hit {lists.hit:.3f} ({others}), MRR {lists.mrr:.3f}")
        typer.echo(f"{model.status.capitalize()}: {model.reason}")
        typer.echo(f"Report:      {model.report}\nPredictions: {model.predictions}")
    if not result.models:
        typer.echo(result.reason)

"""Commands that read and check a log."""

from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, ConfigFile, Home, Overrides, print_json
from afterclick.cli.validation_text import validation_lines
from afterclick.errors import InputError
from afterclick.settings import Settings

app = typer.Typer()


@app.command()
def init(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An event log: a file, glob, folder or URL.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The config to write.")] = Path(
        "afterclick.yaml"
    ),
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented starter config for a log, with what `--set` gives in it."""
    from afterclick.data.starter.draft import draft_config

    starter = draft_config(file, output.resolve().parent, overrides or ())
    try:
        with output.open("x", encoding="utf-8") as config:
            config.write(starter.text)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Name another with -o.") from error
    if as_json:
        found = {"columns": starter.columns, "reasons": starter.reasons, "to_do": starter.to_do}
        print_json({"config": str(output), **found})
        return
    typer.echo(f"Wrote {output}. Check the columns that it recognised.")
    for reason in starter.reasons:
        typer.echo(f"  {reason}")
    if starter.to_do:
        typer.echo('Answer these in the file, where each is marked with "?":')
    for question in starter.to_do:
        typer.echo(f"  {question}")
    typer.echo(f"Then: afterclick validate {output}")


@app.command()
def validate(
    config: ConfigFile,
    docs: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Write the suites and their Data Docs to this folder or URL."),
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Check the data that a config names. Unusable rows go to rejected.csv in the home folder."""
    from afterclick.config.load import load_config
    from afterclick.data.prepare import prepare_log
    from afterclick.data.validation.data_docs import refuse_other_files
    from afterclick.data.validation.result import InvalidLogError
    from afterclick.storage import Location

    rejects = Location(str(Settings.from_environment(home).home / "rejected.csv"))
    try:
        if docs:
            refuse_other_files(Location(docs))
        validation = prepare_log(
            load_config(config, overrides), None, rejects=rejects, data_docs=Location(docs) if docs else None
        )
    except InputError as error:
        if as_json:
            found = error.validation.to_json() if isinstance(error, InvalidLogError) else {"ok": False}
            print_json(found | {"error": str(error)})
        raise
    if as_json:
        print_json(validation.to_json())
    else:
        typer.echo("\n".join(validation_lines(validation)))


@app.command()
def export(
    config: ConfigFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The Parquet file to write.")],
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write every impression with its labels and its paired click and trigger sequences."""
    from afterclick.config.load import load_config
    from afterclick.evaluation.sequences import export_sequences
    from afterclick.storage import Location

    impressions = export_sequences(load_config(config, overrides), Location(str(output)))
    if as_json:
        print_json({"file": str(output), "impressions": impressions})
    else:
        typer.echo(f"Wrote {impressions:,} impressions to {output}.")

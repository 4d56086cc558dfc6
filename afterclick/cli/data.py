"""Commands that read and check a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterclick.cli.common import AsJson, ConfigFile, Home, Overrides, print_json
from afterclick.errors import InputError
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.data.validation import Validation

app = typer.Typer()

_MARKS = {"passed": ("ok", "green"), "warning": ("warning", "yellow"), "failed": ("FAILED", "red")}


@app.command()
def init(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An event log: a file, glob, folder or URL.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The config to write.")] = Path(
        "afterclick.yaml"
    ),
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented starter config from a log's columns."""
    from afterclick.data.starter import draft_config

    starter = draft_config(file, output.resolve().parent)
    try:
        with output.open("x", encoding="utf-8") as config:
            config.write(starter.text)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Name another with -o.") from error
    if as_json:
        print_json({"config": str(output), "columns": starter.columns, "to_do": starter.to_do})
        return
    typer.echo(f"Wrote {output}. Check the columns that it recognised.")
    for step in [*starter.to_do, f"Then: afterclick validate {output}"]:
        typer.echo(f"  {step}")


@app.command()
def validate(
    config: ConfigFile, overrides: Overrides = None, home: Home = None, as_json: AsJson = False
) -> None:
    """Check the data that a config names. Unusable rows go to rejected.csv in the home folder."""
    from afterclick.config.load import load_config
    from afterclick.data.prepare import prepare_log
    from afterclick.data.validation import InvalidLogError
    from afterclick.storage import Location

    rejects = Location(str(Settings.from_environment(home).home / "rejected.csv"))
    try:
        validation = prepare_log(load_config(config, overrides), None, rejects=rejects)
    except InputError as error:
        if as_json:
            found = error.validation.to_json() if isinstance(error, InvalidLogError) else {"ok": False}
            print_json(found | {"error": str(error)})
        raise
    if as_json:
        print_json(validation.to_json())
    else:
        _print_validation(validation)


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


def _print_validation(validation: "Validation") -> None:
    def counts(by_name: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in by_name.items())

    typer.echo(f"Events    {counts(validation.events)}")
    typer.echo(f"          by {validation.users:,} users on {validation.items:,} items")
    typer.echo(f"          from {validation.first} to {validation.last}")
    typer.echo(f"Requests  {counts(validation.requests)}")
    typer.echo(f"          validation from {validation.validation_from}, test from {validation.test_from}")
    if validation.duplicates:
        typer.echo(f"Dropped   {validation.duplicates:,} repeats of an event_id")
    if validation.rejected:
        typer.echo(f"Rejected  {validation.rejected:,}, listed in {validation.rejected_file}")
        for reason, count in validation.rejected_by_reason.items():
            typer.echo(f"          {count:,}: {reason}")
    typer.echo()
    for check in validation.checks:
        mark, colour = _MARKS[check.status]
        typer.echo(
            f"{typer.style(f'{mark:<9}', fg=colour)} {check.name}: {check.observed} ({check.expected})"
        )
        if check.advice:
            typer.echo(f"          {check.advice}")
    if validation.notes:
        typer.echo("\n" + "\n".join(validation.notes))

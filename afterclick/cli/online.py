"""Commands that maintain the catalogue and the event log."""

import re
from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, Home, Overrides, print_json, settings_in_use
from afterclick.cli.validation_text import column_lines
from afterclick.errors import InputError
from afterclick.settings import Settings

app = typer.Typer()
catalogue = typer.Typer(help="Change the live catalogue.", no_args_is_help=True)
app.add_typer(catalogue, name="catalogue")


@catalogue.command()
def update(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table with item_id and the columns to change.")
    ],
    config: Annotated[
        Path | None,
        typer.Option("--config", metavar="CONFIG", help="Read the file as this config reads `data.items`."),
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Add items, and change price, availability or any other column, without retraining."""
    from afterclick.config.load import load_config, override, parse_config
    from afterclick.online.catalogue import update_catalogue

    if config:
        data = load_config(config, overrides).data
    else:
        content = {"data": {"events": str(file), "items": str(file)}}
        for setting in overrides or ():  # with one table, every mapping is meant for it
            override(content, re.sub(r"^data\.columns\b", "data.items.columns", setting))
        data = parse_config(content, name="--set").data
    change = update_catalogue(Settings.from_environment(home), file, data)
    if as_json:
        print_json(change._asdict())
    else:
        typer.echo(f"Items added: {change.added:,}. Changed: {change.changed:,}.")
        typer.echo(f"Now in the catalogue: {change.items:,}. Unavailable: {change.unavailable:,}.")
        for line in column_lines(change.columns, change.other_columns, change.unused_columns):
            typer.echo(line)
        for name, reason in change.skipped_files.items():
            typer.echo(f"Not read: {name}, which {reason}.")


@app.command()
def forget(
    user: Annotated[
        str, typer.Argument(metavar="USER", help="A `customer_id` or a `user_id`, exactly as it was sent.")
    ],
    is_customer: Annotated[
        bool | None,
        typer.Option("--customer/--visitor", help="Which of the two USER is, if it could be either."),
    ] = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Remove a visitor, or a customer and all their visitors, from the event log and the online store."""
    from afterclick.online import forget as forgetting

    if not user or user != user.encode(errors="replace").decode():
        raise InputError("USER must be text that is not empty.")
    removed = forgetting.forget(settings_in_use(home), user, is_customer=is_customer)
    if as_json:
        print_json({"user_id": user, "removed": removed, "remains": forgetting.REMAINS})
        return
    history = "their online history" if removed["histories"] else "no online history"
    typer.echo(f"Removed {removed['events']:,} events, {removed['requests']:,} requests and {history}.")
    if visitors := removed.get("visitors"):
        typer.echo(f"That covers a whole customer. Visitors as whom they had logged in: {visitors:,}.")
    typer.echo("What remains:")
    for remainder in forgetting.REMAINS:
        typer.echo(f"  - {remainder}")

"""The command that gives Feast's SDK a repository on this machine."""

from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, Home, print_json, settings_in_use

app = typer.Typer()


@app.command()
def export_feast(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder, or an earlier export.")],
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take this run's features, and not the live ones.")
    ] = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write a Feast repository here, with a copy of the offline features."""
    settings = settings_in_use(home)
    from afterclick.components.live_data import readable_dataset
    from afterclick.data.customers import taken_over_id
    from afterclick.db.database import open_database
    from afterclick.eventlog.forgotten import ForgottenSince
    from afterclick.feature_repo.apply import export_repository

    folder, dataset = folder.absolute(), readable_dataset(settings, run)
    forgotten = ForgottenSince(open_database(settings), dataset.summary.forgettings)
    logins = dataset.logins()
    devices = set(logins.filter(forgotten.covers_logins(logins))["user_id"].to_pylist())

    def is_forgotten(name: str) -> bool:
        return name in devices or forgotten.covers(name) or forgotten.covers(taken_over_id(name))

    export_repository(settings, dataset, folder, is_forgotten)
    if as_json:
        print_json({"repository": str(folder)})
    else:
        typer.echo(f"Open it with feast.FeatureStore({str(folder)!r}).")

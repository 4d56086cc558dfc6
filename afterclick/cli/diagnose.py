"""Commands that look into a log."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterclick.cli.common import AsJson, ConfigFile, Home, Overrides, print_json, write_page
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.evaluation.diagnose.analysis import Group

app = typer.Typer()

BAR_WIDTH = 28


@app.command()
def diagnose(
    config: ConfigFile,
    days: Annotated[int, typer.Option(min=1, max=36500, help="How many of the log's last days to use.")] = 14,
    min_impressions: Annotated[
        int, typer.Option(min=1, help="How many relevant, and how many diverse, impressions a user needs.")
    ] = 100,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page to write. Default: HOME/diagnosis.html.")
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Find out whether users differ in their taste for items like the trigger (the DPSA paper's TRDI)."""
    from afterclick.config.load import load_config
    from afterclick.data.prepare import temporary_log
    from afterclick.evaluation.diagnose.analysis import diagnose as diagnose_log
    from afterclick.reports.diagnosis import render_diagnosis

    loaded = load_config(config, overrides)
    with temporary_log(loaded) as (log, _):
        diagnosis = diagnose_log(log, loaded.features.spec(), days=days, min_impressions=min_impressions)
    page = output or Settings.from_environment(home).home / "diagnosis.html"
    write_page(page, render_diagnosis(diagnosis), advice="Name another with -o.")
    if as_json:
        print_json(asdict(diagnosis) | {"page": str(page)})
        return
    if diagnosis.overall:
        _print_histogram(diagnosis.overall)
    typer.echo(f"{diagnosis.conclusion}\n\nCharts, also for each trigger category: {page}")


def _print_histogram(group: "Group") -> None:
    from afterclick.evaluation.diagnose.ratios import BUCKET_CENTRES

    labels = ["0", *(f"{2**centre:.2f}" for centre in BUCKET_CENTRES), "infinite"]
    columns = [[h.zero, *h.users, h.infinite] for h in (group.observed, group.shuffled)]
    tallest = max(1, *columns[0], *columns[1])
    typer.echo(f"{group.users:,} users, by their relevant CTR over their diverse CTR\n")
    typer.echo(f"{'ratio':>8}  {'observed':<{BAR_WIDTH + 9}}with labels shuffled")
    for label, *counts in zip(labels, *columns, strict=True):
        bars = (f"{count:>7,} {'█' * round(BAR_WIDTH * count / tallest):<{BAR_WIDTH}}" for count in counts)
        if any(counts):
            typer.echo(f"{label:>8}  {' '.join(bars)}".rstrip())
    typer.echo()

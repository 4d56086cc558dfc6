"""Commands that compare models offline."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterclick.cli.common import AsJson, ConfigFile, Home, Overrides, print_json, write_page
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.evaluation.compare.table import ModelComparison

app = typer.Typer()


@app.command()
def compare(
    config: ConfigFile,
    models: Annotated[
        str,
        typer.Option(
            metavar="A,B", help="Models, such as din,din+trigger,duin+dpsa. Default: the config's own."
        ),
    ] = "",
    seeds: Annotated[int, typer.Option(min=1, help="How many times to train each model.")] = 5,
    ablations: Annotated[bool, typer.Option("--ablations", help="Add DUIN's five ablations.")] = False,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Try each value of a config key, such as model.tau=0.05,0.1."),
    ] = None,
    references: Annotated[bool, typer.Option(help="Include popularity and LightGBM.")] = True,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="What RelaImpr and p compare with. Default: dmin, or the first."),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many models to train at once.")] = 1,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not reuse features or finished runs.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Default: reports/comparison.html in the home."),
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Train models on one log and print the papers' table. Run it again to resume."""
    from afterclick.cli.progress import progress_bars
    from afterclick.evaluation.compare.runner import compare
    from afterclick.evaluation.compare.variants import list_variants
    from afterclick.reports.comparison import render
    from afterclick.storage import Location

    settings = Settings.from_environment(home)
    variants = list_variants(
        config,
        overrides or (),
        models=[label for label in models.split(",") if label.strip()],
        ablations=ablations,
        sweeps=sweep or (),
        baselines=references,
    )
    with progress_bars() as progress:
        comparison = compare(
            variants,
            Location(settings.storage_url) / "comparisons",
            seeds=seeds,
            baseline=baseline,
            jobs=jobs,
            restart=restart,
            progress=progress,
        )
    page = (html or settings.home / "reports" / "comparison.html").absolute()
    write_page(page, render(comparison, str(config)), advice="The runs are kept; choose another --html.")
    if as_json:
        print_json(comparison.model_dump(mode="json") | {"html": str(page)})
    else:
        _print_tables(comparison)
        typer.echo(f"Page with plots: {page}")


def _print_tables(comparison: "ModelComparison") -> None:
    from afterclick.reports.comparison import COLUMNS, LIST_COLUMNS, LIST_NOTES, cells, list_rows, notes

    _print_table(COLUMNS, [cells(name, row) for name, row in comparison.models.items()], notes(comparison))
    if rows := list_rows(comparison):
        _print_table(LIST_COLUMNS, rows, LIST_NOTES)


def _print_table(columns: tuple[str, ...], rows: list[list[str]], note: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(columns[0], *(Column(name, justify="right") for name in columns[1:]), box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    # Wider than any terminal, because Rich would otherwise cut digits off.
    Console(width=400, markup=False, highlight=False).print(table)
    typer.echo(note)

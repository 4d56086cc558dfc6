"""A study's report in the terminal."""

from rich.console import Console

from afterclick.experiments.results import Report
from afterclick.reports.experiment_tables import (
    NOTE,
    detail_tables,
    main_tables,
    notices,
    summary,
    verdict_tone,
)
from afterclick.reports.terminal import table, text

_STYLES = {"": "", "good": "green", "bad": "red", "warn": "yellow", "info": "blue"}


def print_report(report: Report, console: Console) -> None:
    console.print(text(f"{report.kind.capitalize()} {report.name}", "bold"))
    console.print(text(summary(report)), end="\n\n")
    for title, header, rows in [*main_tables(report), *detail_tables(report)]:
        cells = [[text(cell.text, _STYLES[cell.tone]) for cell in row] for row in rows]
        console.print(table(title, header, cells, numeric=True))
    console.print(text(NOTE, "dim"))
    console.print()
    for notice in notices(report):
        console.print(text(notice, _STYLES["warn"]), end="\n\n")
    console.print(text(report.verdict, f"bold {_STYLES[verdict_tone(report)]}"), soft_wrap=True)

"""The server's read-only pages: an overview, and one page for each study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from afterclick.experiments.metrics import METRICS
from afterclick.experiments.results import Report
from afterclick.reports import experiment_charts, experiment_tables
from afterclick.reports.base import render
from afterclick.reports.charts import PALETTE

# An item's id, its chance of a click and its category.
PreviewItem = tuple[str, float | None, str | None]


@dataclass
class Preview:
    """What was typed into the ranking form, and each live version's answer."""

    user: str = ""
    trigger: str = ""
    candidates: str = ""
    rankings: Mapping[str, Sequence[PreviewItem]] = field(default_factory=dict)
    error: str | None = None


def render_overview(status: Mapping[str, Any], reports: Sequence[Report], preview: Preview) -> str:
    return render(
        "console.html",
        status=status,
        studies=[_study(report) for report in reports],
        earlier=[study for study in status["ended"][::-1] if all(study["name"] != r.name for r in reports)],
        labels={route["version"]: route["label"] for route in status["traffic"]},
        preview=preview,
        colours=PALETTE,
    )


def render_study(report: Report) -> str:
    return render("study.html", study=_study(report), details=experiment_tables.detail_tables(report))


def _study(report: Report) -> dict[str, Any]:
    return {
        "report": report,
        "metric": METRICS[report.metric].title,
        "tone": experiment_tables.verdict_tone(report),
        "notices": experiment_tables.notices(report),
        "summary": experiment_tables.summary(report),
        "intervals": experiment_charts.lift_intervals(report),
        "timeline": experiment_charts.lift_over_time(report),
        "results": experiment_tables.main_tables(report),
        "note": experiment_tables.NOTE,
    }

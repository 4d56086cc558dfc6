"""A model comparison as a table, for the terminal and for a page with plots."""

import math

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from afterclick.evaluation.compare.table import ModelComparison, Row
from afterclick.evaluation.results import ListFigures
from afterclick.reports import base
from afterclick.reports.base import lift, number
from afterclick.reports.charts import BLUE, GREY, PALETTE, chart, line_chart

COLUMNS = (
    "Model",
    "AUC",
    "±",
    "User AUC",
    "Request AUC",
    "Log loss",
    "RelaImpr",
    "p",
    "Valid. AUC",
    "Train s",
    "s/epoch",
    "Score s",
    "Seeds",
)
LIST_COLUMNS = ("Lists of 20", "Hit", "MRR", "Coverage", "Variety")
LIST_NOTES = (
    "Retrieved lists, asked for as the server would just before a sample of the test clicks and orders. "
    "Coverage counts distinct items. Variety is the share of a new visitor's list that the trigger changes."
)


def cells(name: str, row: Row) -> list[str]:
    """A model's line of the table, under COLUMNS."""
    quality = (row.auc, row.auc_std, row.user_auc, row.request_auc, row.log_loss)
    return [
        name,
        *(number(figure, 4) for figure in quality),
        lift(row.relative_improvement, 2),
        number(row.p_value, 3),
        number(row.validation_auc, 4),
        number(row.train_seconds, 1),
        number(row.epoch_seconds, 1),
        number(row.score_seconds, 2),
        str(row.seeds),
    ]


def list_rows(comparison: ModelComparison) -> list[list[str]]:
    """The lines under LIST_COLUMNS: each model that retrieves, then the baselines."""
    rows: dict[str, Row | ListFigures] = {**comparison.models}
    rows |= {name.replace("_", "-"): each for name, each in comparison.list_baselines.items()}
    return [
        [name, number(row.hit, 4), number(row.mrr, 4), number(row.coverage), number(row.variety, 2)]
        for name, row in rows.items()
        if row.hit is not None
    ]


def notes(comparison: ModelComparison) -> str:
    text = (
        "Means over seeds on the test part; ± is the standard deviation of AUC. RelaImpr and p, the "
        f"one-sided Wilcoxon rank-sum test, are against {comparison.baseline}."
    )
    if any("-" in name.partition(" ")[0] for name in comparison.models):
        text += " A minus takes a part away: din-counts is DIN without counts."
    if comparison.sampled:
        text += " The negatives are sampled, so these figures do not compare with those on real impressions."
    return text


def render(comparison: ModelComparison, title: str) -> str:
    scored = {name: row for name, row in comparison.models.items() if row.auc is not None}
    ranked = dict(sorted(scored.items(), key=lambda item: -(item[1].auc or 0)))
    plotted = {name: row for name, row in ranked.items() if name != "popularity"}
    return base.render(
        "comparison.html",
        title=title,
        columns=COLUMNS,
        rows=[cells(name, row) for name, row in comparison.models.items()],
        best=next(iter(ranked), None),
        notes=notes(comparison),
        list_columns=LIST_COLUMNS,
        list_rows=list_rows(comparison),
        list_notes=LIST_NOTES,
        auc_chart=_auc_chart(plotted) if plotted else None,
        curves_chart=_curves_chart(ranked),
    )


def _auc_chart(ranked: dict[str, Row]) -> Markup:
    def draw(axes: Axes) -> None:
        for position, row in enumerate(ranked.values()):
            aucs = [run.test.auc or 0 for run in row.runs]
            axes.plot(aucs, [position] * len(aucs), "|", color=GREY, markersize=9)
            axes.plot(row.auc or 0, position, "o", color=BLUE, markersize=6)
        axes.set_yticks(range(len(ranked)), [name.replace(" ", "\n", 1) for name in ranked])
        axes.set(xlabel="Test AUC", ylim=(len(ranked) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))

    return chart("Test AUC of each model and seed", draw, height=max(3, 0.7 + 0.3 * len(ranked)))


def _curves_chart(ranked: dict[str, Row]) -> Markup | None:
    lines: dict[str, tuple[list[float], list[float]]] = {}
    for name, row in ranked.items():
        if row.runs[0].curve and len(lines) < len(PALETTE):
            curve = row.runs[0].curve
            lines[name] = ([p["epoch"] for p in curve], [p["validation_auc"] or math.nan for p in curve])
    if not lines:
        return None
    return line_chart("Validation AUC during training", lines, x_label="Epoch", y_label="Validation AUC")

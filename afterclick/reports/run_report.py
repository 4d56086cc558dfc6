"""The page that each pipeline run writes: what went in, how training went, and what the gate decided."""

import posixpath
from typing import Literal
from urllib.parse import quote

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from afterclick.data.validation.result import Validation
from afterclick.evaluation.results import Decision, Drift, Evaluation
from afterclick.inference.bundle import BundleInfo, CurvePoint
from afterclick.reports import base, charts

# The usual reading of a population stability index.
_SHIFTING, _MOVED = 0.1, 0.25
_DRIFTS_SHOWN = 10


def render(
    validation: Validation,
    info: BundleInfo,
    evaluation: Evaluation,
    decision: Decision,
    version: str,
    folder: str,
) -> str:
    """The page is to lie in `folder`. It links by relative paths, which a browser can follow in S3 too."""
    return base.render(
        "run_report.html",
        version=version,
        validation=validation,
        data_docs_link=validation.data_docs and quote(posixpath.relpath(validation.data_docs, folder)),
        info=info,
        evaluation=evaluation,
        decision=decision,
        loss_chart=_learning_curve(info.curve, "Loss", training="train_loss", validation="validation_loss"),
        auc_chart=_learning_curve(info.curve, "Validation AUC", validation="validation_auc"),
        list_loss_chart=_learning_curve(info.curve, "List loss", validation="list_loss"),
        roc_chart=_roc(evaluation, version),
        calibration_chart=_calibration(evaluation),
        slice_chart=_slices(evaluation),
        drift_chart=_drift(evaluation.drift[:_DRIFTS_SHOWN]),
        moved=sum(drift.psi > _MOVED for drift in evaluation.drift),
    )


def _learning_curve(
    curve: list[CurvePoint],
    y_label: str,
    **figures: Literal["train_loss", "validation_loss", "validation_auc", "list_loss"],
) -> Markup | None:
    lines = {}
    for name, figure in figures.items():
        known = {point["epoch"]: value for point in curve if (value := point.get(figure)) is not None}
        if known:
            lines[name] = (list(known), list(known.values()))
    return (
        charts.line_chart(f"{y_label} by epoch", lines, x_label="Epoch", y_label=y_label) if lines else None
    )


def _roc(evaluation: Evaluation, version: str) -> Markup | None:
    curves = {version: evaluation.roc}
    if champion := evaluation.champion:
        curves[f"{champion.version} (champion)"] = champion.roc
    lines = {name: ([x for x, _ in roc], [y for _, y in roc]) for name, roc in curves.items() if roc}
    if not lines:
        return None
    return charts.line_chart(
        "ROC curve", lines, x_label="False positive rate", y_label="True positive rate", diagonal=True
    )


def _calibration(evaluation: Evaluation) -> Markup | None:
    bins = evaluation.calibration
    if not bins:
        return None
    line = {"test": ([b.predicted for b in bins], [b.observed for b in bins])}
    return charts.line_chart(
        "Calibration", line, x_label="Predicted CTR", y_label="Observed CTR", diagonal=True
    )


def _slices(evaluation: Evaluation) -> Markup | None:
    differences = {each.name: each.difference for each in evaluation.slices}
    if evaluation.champion:
        differences = {"all": evaluation.champion.difference, **differences}
    intervals = [charts.Interval(name, d.value, d.low, d.high) for name, d in differences.items() if d]
    if not intervals:
        return None
    return charts.interval_chart(
        "AUC difference by slice", intervals, x_label="AUC less the champion's", as_percent=False
    )


def _drift(drifts: list[Drift]) -> Markup | None:
    def draw(axes: Axes) -> None:
        indices = [drift.psi for drift in drifts]
        colours = [
            charts.RED if i > _MOVED else charts.ORANGE if i > _SHIFTING else charts.BLUE for i in indices
        ]
        axes.barh([drift.feature for drift in drifts], indices, color=colours, height=0.6)
        axes.axvline(_MOVED, color=charts.GREY, linewidth=1, linestyle="--")
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        axes.set_xlabel("Population stability index")
        axes.xaxis.set_major_locator(MaxNLocator(5))

    return charts.chart("Features that moved most", draw) if drifts else None

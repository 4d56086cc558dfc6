"""A study's lifts, drawn as intervals and over time."""

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.results import Report
from afterclick.reports.charts import GREY, Interval, chart, interval_chart

_DRAWN = (*GUARDRAILS, "cvr", "s_ctr", "c_ctr")


def lift_intervals(report: Report) -> Markup | None:
    several = len(report.comparisons) > 1
    intervals = [
        Interval(
            f"{METRICS[name].title}, {arm}" if several else METRICS[name].title,
            lift.lift,
            lift.low,
            lift.high,
        )
        for name in dict.fromkeys([report.metric, *_DRAWN])
        for arm, comparison in report.comparisons.items()
        if (lift := comparison.lifts[name])
    ]
    return interval_chart(f"Lifts over {report.baseline}, with intervals", intervals) if intervals else None


def lift_over_time(report: Report) -> Markup | None:
    series = {
        arm: points
        for arm, comparison in report.comparisons.items()
        if (
            points := [
                (look.days, lift) for look in comparison.timeline if (lift := look.lifts[report.metric])
            ]
        )
    }

    def draw(axes: Axes) -> None:
        for arm, points in series.items():
            days = [day for day, _ in points]
            lows, highs = [lift.low for _, lift in points], [lift.high for _, lift in points]
            (line,) = axes.plot(days, [lift.lift for _, lift in points], marker="o", label=arm)
            axes.fill_between(days, lows, highs, color=line.get_color(), alpha=0.14, linewidth=0)
            axes.vlines(days[-1], lows[-1], highs[-1], color=line.get_color(), alpha=0.6)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.set_xlim(0, max(points[-1][0] for points in series.values()) + 0.5)
        axes.set_xlabel("day")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
        if len(series) > 1:
            axes.legend()

    return chart(f"Cumulative lift in {METRICS[report.metric].title} over time", draw) if series else None

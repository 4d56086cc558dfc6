"""The page of `afterclick diagnose`."""

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from afterclick.evaluation.diagnose.analysis import Diagnosis, Group
from afterclick.evaluation.diagnose.ratios import BUCKET_CENTRES, BUCKET_WIDTH
from afterclick.reports.base import render
from afterclick.reports.charts import BLUE, ORANGE, chart

MAX_CATEGORY_CHARTS = 12

_TICKS = {-4: "≤1/16", -2: "1/4", 0: "1", 2: "4", 4: "≥16"}


def render_diagnosis(diagnosis: Diagnosis) -> str:
    return render(
        "diagnosis.html",
        diagnosis=diagnosis,
        overall_chart=_histogram(diagnosis.overall, width=7) if diagnosis.overall else None,
        category_charts=[(g, _histogram(g, width=4)) for g in diagnosis.categories[:MAX_CATEGORY_CHARTS]],
    )


def _histogram(group: Group, width: float) -> Markup:
    def draw(axes: Axes) -> None:
        axes.bar(
            BUCKET_CENTRES, group.observed.users, width=0.88 * BUCKET_WIDTH, color=BLUE, label="Observed"
        )
        axes.step(BUCKET_CENTRES, group.shuffled.users, where="mid", color=ORANGE, label="Labels shuffled")
        axes.set_xticks(list(_TICKS), list(_TICKS.values()))
        axes.set(xlabel="Relevant CTR ÷ diverse CTR", ylabel="Users")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        if group.category is None:
            axes.legend()

    return chart("Users by their ratio, beside the same with shuffled labels", draw, width=width, height=2.8)

"""Matplotlib charts as inline SVG, in the colours of the stylesheet."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter

BLUE, ORANGE, GREEN, RED, GREY = "#2f5fd0", "#d9822b", "#17845b", "#c53b3b", "#7a8497"
PALETTE = (BLUE, ORANGE, "#1b9aaa", "#8e5bc4", GREEN, RED, GREY)

_TEXT, _RULE = "#4b5568", "#e4e8ef"
_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5ccd8",
    "axes.grid": True,
    "axes.labelcolor": _TEXT,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "date.converter": "concise",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9.5,
    "grid.color": _RULE,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "afterclick",
    "text.color": _TEXT,
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
    "xtick.color": _TEXT,
    "xtick.major.size": 0,
    "ytick.color": _TEXT,
    "ytick.major.size": 0,
}
_style_lock = threading.Lock()  # Matplotlib's style is global, and the console draws from several threads


class Interval(NamedTuple):
    label: str
    estimate: float
    low: float
    high: float


def chart(description: str, draw: Callable[[Axes], object], *, width: float = 5, height: float = 3) -> Markup:
    """What `draw` puts on a pair of axes. The description is what a screen reader says."""
    svg = io.StringIO()
    with _style_lock, mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser supplies the fonts
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", transparent=True, metadata=metadata)
    drawing = Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
    return Markup('<div class="chart" role="img" aria-label="{}">{}</div>').format(description, drawing)


def line_chart(
    description: str,
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    *,
    x_label: str,
    y_label: str,
    diagonal: bool = False,
) -> Markup:
    def draw(axes: Axes) -> None:
        drawn = [axes.plot(x, y, marker="o" if len(x) <= 25 else "")[0] for x, y in lines.values()]
        if diagonal:
            axes.axline((0, 0), slope=1, color=GREY, linewidth=1, linestyle="--", zorder=1)
        if len(lines) > 1:
            axes.legend(drawn, list(lines))
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))

    return chart(description, draw)


def interval_chart(
    description: str, intervals: Sequence[Interval], *, x_label: str = "", as_percent: bool = True
) -> Markup:
    """A row for each interval: green when wholly above zero, red when wholly below, else grey."""

    def draw(axes: Axes) -> None:
        for row, (_, estimate, low, high) in enumerate(intervals):
            colour = GREEN if low > 0 else RED if high < 0 else GREY
            axes.plot([low, high], [row, row], color=colour, linewidth=6, alpha=0.35, solid_capstyle="round")
            axes.plot(estimate, row, "o", color=colour, markersize=6)
        axes.axvline(0, color=_TEXT, linewidth=1)
        axes.set_yticks(range(len(intervals)), [interval.label for interval in intervals])
        axes.set(xlabel=x_label, ylim=(len(intervals) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if as_percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))

    return chart(description, draw, height=0.7 + 0.28 * len(intervals))

"""A study's report laid out as tables of text, which the terminal and the console both show."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from afterclick.clock import DAY
from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.results import Decision, Lift, Report, Totals
from afterclick.pages.base import MISSING, duration, lift, number, percent

Tone = Literal["", "good", "bad", "warn", "info"]

DECISION_TONES: dict[Decision, Tone] = {
    "ship": "good",
    "better": "good",
    "stop": "bad",
    "worse": "bad",
    "withheld": "warn",
    "continue": "info",
    "inconclusive": "",
}

# The figure's field, its title and its format. Lifts of sums are per user, as arms differ in size.
_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "users": ("Users", number),
    "impressions": ("Impressions", number),
    "clicks": ("Clicks", number),
    "purchases": ("Purchases", number),
    "ctr": ("CTR", percent),
    "cvr": ("CVR", percent),
    "ctcvr": ("CTCVR", lambda value: percent(value, 3)),
    "revenue": ("Revenue", lambda value: number(value, 2)),
    "gmv": ("GMV", lambda value: number(value, 2)),
    "total_gmv": ("Total GMV", lambda value: number(value, 2)),
    "roi": ("ROI", lambda value: number(value, 2)),
    "relevant_impressions": ("Relevant impressions", number),
    "s_ctr": ("S-CTR", percent),
    "diverse_impressions": ("Diverse impressions", number),
    "c_ctr": ("C-CTR", percent),
    "ccer": ("CCER", percent),
}
_MAIN = (
    "users",
    "impressions",
    "clicks",
    "purchases",
    "ctr",
    "cvr",
    "ctcvr",
    "revenue",
    "gmv",
    "total_gmv",
    "roi",
)
_BY_TRIGGER = ("relevant_impressions", "s_ctr", "diverse_impressions", "c_ctr", "ccer")
# More or fewer of these is neither good nor bad.
NEUTRAL = ("relevant_impressions", "diverse_impressions", "ccer")

NOTE = (
    "Brackets hold 95% intervals that stay valid however often you look. Lifts of sums are per user, "
    "and are adjusted for what each user did before (CUPED). A dash means too little data."
)


class Cell(NamedTuple):
    text: str
    tone: Tone = ""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]


def summary(report: Report) -> str:
    stage = f"ended: {report.outcome}" if report.outcome else "running"
    share = f"{report.share * 100:g}% {'per arm' if report.kind == 'experiment' else 'of users'}"
    traffic = f"{duration(report.days * DAY)} of traffic"
    return f"{stage} · {share} · {traffic} · judged on {METRICS[report.metric].title}"


def main_tables(report: Report) -> list[Table]:
    table = _figures("Results", report.arms, _lifts(report), _MAIN)
    arms, blanks = report.arms.values(), [Cell("")] * len(report.comparisons)
    ages = (None if arm.model_age_days is None else arm.model_age_days * DAY for arm in arms)
    table.rows[:0] = [
        [Cell("Version"), *(Cell(arm.version or MISSING) for arm in arms), *blanks],
        [Cell("Model age"), *(Cell(duration(age)) for age in ages), *blanks],
    ]
    return [table, _weeks(report)] if report.kind == "holdout" else [table]


def detail_tables(report: Report) -> list[Table]:
    tables = [
        _guardrails(report),
        _figures("By relevance to the trigger", report.arms, _lifts(report), _BY_TRIGGER),
    ]
    if any(report.scenarios):
        for name, scenario in report.scenarios.items():
            shown = ["users", "impressions", *next(iter(scenario.lifts.values()))]
            title = f"Scenario {name}" if name else "Without a scenario"
            tables.append(_figures(title, scenario.arms, scenario.lifts, shown))
    return tables


def _lifts(report: Report) -> dict[str, dict[str, Lift | None]]:
    return {arm: comparison.lifts for arm, comparison in report.comparisons.items()}


def _figures(
    title: str,
    arms: Mapping[str, Totals],
    lifts: Mapping[str, Mapping[str, Lift | None]],
    names: Sequence[str],
) -> Table:
    rows = []
    for name in names:
        label, show = _FIGURES[name]
        levels = [Cell(show(getattr(totals, name))) for totals in arms.values()]
        changes = [_lift(name, by_name[name]) if name in by_name else Cell("") for by_name in lifts.values()]
        rows.append([Cell(label), *levels, *changes])
    return Table(title, ["", *arms, *(f"lift of {arm}" for arm in lifts)], rows)


def _guardrails(report: Report) -> Table:
    rows = []
    for name, protects in GUARDRAILS.items():
        statuses = [comparison.guardrails[name].status for comparison in report.comparisons.values()]
        cells = [Cell(status, "bad" if status == "harmed" else "") for status in statuses]
        rows.append([Cell(_FIGURES[name][0]), Cell(protects), *cells])
    return Table("Guardrails", ["", "protects", *report.comparisons], rows)


def _weeks(report: Report) -> Table:
    (comparison,) = report.comparisons.values()
    shown = list(dict.fromkeys([report.metric, "gmv"]))
    rows = [
        [
            Cell(f"Week {math.ceil(look.days / 7)}"),
            Cell(look.date),
            Cell(number(look.users)),
            *(_lift(name, look.lifts[name]) for name in shown),
        ]
        for look in comparison.weeks
    ]
    return Table("Cumulative lift", ["", "until", "users", *(METRICS[name].title for name in shown)], rows)


def _lift(name: str, result: Lift | None) -> Cell:
    if result is None:
        return Cell(MISSING)
    tone: Tone = "" if name in NEUTRAL else "good" if result.low > 0 else "bad" if result.high < 0 else ""
    return Cell(f"{lift(result.lift)} [{lift(result.low)}, {lift(result.high)}]", tone)

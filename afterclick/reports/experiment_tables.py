"""A study's report laid out as tables of text, which the terminal and the console both show."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from afterclick.clock import DAY
from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.outliers import CAP, SET_ASIDE
from afterclick.experiments.results import Decision, Lift, Report, Totals
from afterclick.reports.base import MISSING, duration, lift, number, percent

Tone = Literal["", "good", "bad", "warn", "info"]

_TONES: dict[Decision, Tone] = {
    "ship": "good",
    "better": "good",
    "stop": "bad",
    "worse": "bad",
    "withheld": "warn",
    "continue": "info",
    "inconclusive": "",
}

# Each total's field, title and decimals.
_TOTALS = {
    "users": ("Users", 0),
    "impressions": ("Impressions", 0),
    "clicks": ("Clicks", 0),
    "purchases": ("Purchases", 0),
    "revenue": ("Revenue", 2),
    "gmv": ("GMV", 2),
    "total_gmv": ("Total GMV", 2),
    "users_set_aside": ("Users set aside", 0),
    "users_capped": ("Users capped", 0),
}

NOTE = (
    "Brackets hold 95% intervals that stay valid however often you look. Lifts allow for what each user "
    "did before the study (CUPED), so one can differ from the ratio of the figures beside it. "
    "A dash means too little data."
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


def verdict_tone(report: Report) -> Tone:
    return "bad" if report.harmful else _TONES[report.decision]


def notices(report: Report) -> list[str]:
    """What a reader must know before comparing the figures."""
    set_aside = sum(arm.users_set_aside for arm in report.arms.values())
    capped = sum(arm.users_capped for arm in report.arms.values())
    outliers = [
        f"{count:,} {'user was' if count == 1 else 'users were'} {what}"
        for count, what in (
            (set_aside, f"set aside for over {SET_ASIDE} times a heavy user's impressions or clicks"),
            (capped, f"capped at {CAP} times what a heavy user does"),
        )
        if count
    ]
    bounded = f"{', and '.join(outliers)}. The rule is blind to the arm, and leaves the totals as reported."
    return [notice for notice in (report.frozen, bounded if outliers else None) if notice]


def main_tables(report: Report) -> list[Table]:
    results = _compared("Results", report.arms, _lifts(report), _metrics_in("main"))
    before = [arm.before[report.metric] for arm in report.arms.values()]
    if any(before):
        levels = [_level(report.metric, level) for level in before]
        results.rows.append(_row(results, f"{_title(report.metric)} before the study", levels))
    weeks = dict.fromkeys([report.metric, "gmv"]) if report.kind == "holdout" else ()
    return [results, _totals(report), *(_weeks(report, metric) for metric in weeks)]


def detail_tables(report: Report) -> list[Table]:
    tables = [
        _guardrails(report),
        _compared("By relevance to the trigger", report.arms, _lifts(report), _metrics_in("by trigger")),
    ]
    if any(report.scenarios):
        for name, scenario in report.scenarios.items():
            title = f"Scenario {name}" if name else "Without a scenario"
            table = _compared(title, scenario.arms, scenario.lifts, list(next(iter(scenario.lifts.values()))))
            table.rows[:0] = [
                _row(table, *_total(field, scenario.arms)) for field in ("users", "impressions")
            ]
            tables.append(table)
    return tables


def _metrics_in(table: str) -> list[str]:
    return [name for name, metric in METRICS.items() if metric.table == table]


def _lifts(report: Report) -> dict[str, dict[str, Lift | None]]:
    return {arm: comparison.lifts for arm, comparison in report.comparisons.items()}


def _totals(report: Report) -> Table:
    arms = report.arms.values()
    ages = (None if arm.model_age_days is None else arm.model_age_days * DAY for arm in arms)
    rows = [
        ("Version", [Cell(_mix(report, arm.versions) or arm.version or MISSING) for arm in arms]),
        ("Model age", [Cell(duration(age)) for age in ages]),
        *(_total(field, report.arms) for field in _TOTALS),
    ]
    return Table("Totals, as reported", ["", *report.arms], [[Cell(label), *cells] for label, cells in rows])


def _total(field: str, arms: Mapping[str, Totals]) -> tuple[str, list[Cell]]:
    label, decimals = _TOTALS[field]
    return label, [Cell(number(getattr(totals, field), decimals)) for totals in arms.values()]


def _mix(report: Report, shares: Mapping[str, float]) -> str:
    """Shares of the requests, such as "v1 56%, v2 44%". A recipe's retrains are one entry, "v1…v9"."""
    by_recipe = defaultdict(list)
    for version in shares:
        by_recipe[report.recipes[version]].append(version)
    entries = []
    for versions in by_recipe.values():
        name = versions[0] if len(versions) == 1 else f"{versions[0]}…{versions[-1]}"
        share = sum(shares[version] for version in versions)
        entries.append(f"{name} {percent(share, int(share < 0.01))}" if len(by_recipe) > 1 else name)
    return ", ".join(entries)


def _compared(
    title: str,
    arms: Mapping[str, Totals],
    lifts: Mapping[str, Mapping[str, Lift | None]],
    names: Sequence[str],
) -> Table:
    rows = [
        [
            Cell(_title(name)),
            *(_level(name, totals.compared[name]) for totals in arms.values()),
            *(_lift(name, by_name[name]) for by_name in lifts.values()),
        ]
        for name in names
    ]
    return Table(title, ["", *arms, *(f"lift of {arm}" for arm in lifts)], rows)


def _row(table: Table, label: str, cells: list[Cell]) -> list[Cell]:
    """One that has no lifts."""
    return [Cell(label), *cells, *[Cell("")] * (len(table.header) - len(cells) - 1)]


def _title(metric: str) -> str:
    title = METRICS[metric].title
    return title[0].upper() + title[1:]


def _guardrails(report: Report) -> Table:
    rows = []
    for name, protects in GUARDRAILS.items():
        statuses = [comparison.guardrails[name].status for comparison in report.comparisons.values()]
        cells = [Cell(status, "bad" if status == "harmed" else "") for status in statuses]
        rows.append([Cell(_title(name)), Cell(protects), *cells])
    return Table("Guardrails", ["", "protects", *report.comparisons], rows)


def _weeks(report: Report, metric: str) -> Table:
    (comparison,) = report.comparisons.values()
    rows = [
        [
            Cell(f"Week {week.week}" + (f", partial ({week.days_with_traffic}/7 days)" * week.partial)),
            Cell(week.date),
            Cell(_mix(report, week.versions) or MISSING),
            _lift(metric, week.own_lifts[metric]),
            _lift(metric, week.lifts[metric]),
        ]
        for week in comparison.weeks
    ]
    return Table(
        f"Lift in {METRICS[metric].title} by week",
        ["", "until", "others got", "that week", "cumulative"],
        rows,
    )


def _level(name: str, value: float | None) -> Cell:
    metric = METRICS[name]
    return Cell((percent if metric.percent else number)(value, metric.decimals))


def _lift(name: str, result: Lift | None) -> Cell:
    if result is None:
        return Cell(MISSING)
    tone: Tone = "good" if result.low > 0 else "bad" if result.high < 0 else ""
    text = f"{lift(result.lift)} [{lift(result.low)}, {lift(result.high)}]"
    return Cell(text, "" if METRICS[name].neutral else tone)

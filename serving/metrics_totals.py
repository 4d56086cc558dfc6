"""Business metrics. They are read from the event log, so every replica gives the same, restart or not."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Engine, select

from afterclick.clock import SECOND
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.db.database import reading
from afterclick.deployment.state import HOLDOUT, State
from afterclick.eventlog.tables import totals
from afterclick.experiments.recent import RecentReports

NO_SCENARIO = "none"

_LABELS = ("model", "experiment", "holdout", "arm", "scenario")
_RENAMED = {"purchases": "conversions"}
# Each counter's name, the column that it reads, and what it means.
_COUNTERS = (
    ("requests", "requests", "Rank requests answered."),
    *((_RENAMED.get(kind.plural, kind.plural), kind.plural, kind.meaning) for kind in EVENT_KINDS.values()),
    ("same_category_impressions", "similar_impressions", "Impressions in the trigger's category."),
    ("same_category_clicks", "similar_clicks", "Clicks in the trigger's category."),
    ("cross_category_impressions", "cross_impressions", "Impressions outside the trigger's category."),
    ("cross_category_clicks", "cross_clicks", "Clicks outside the trigger's category."),
    ("revenue", "revenue", "What the platform charged."),
    ("gmv", "gmv", "Value of the purchases of recommended items, before refunds."),
    ("refunded", "refunded", "What was refunded of that value."),
    ("scored_impressions", "scored_impressions", "Impressions that had a click probability."),
    ("scored_clicks", "scored_clicks", "Clicks on those impressions."),
    ("predicted_clicks", "predicted_clicks", "Sum of those impressions' click probabilities."),
)


def business_counters(engine: Engine) -> Iterator[Metric]:
    with reading(engine) as connection:
        rows = connection.execute(select(totals)).mappings().all()
    sums: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for row in rows:
        labels = (*(row[name] for name in _LABELS[:-1]), row["scenario"] or NO_SCENARIO)
        sums[labels].update({column: row[column] for _, column, _ in _COUNTERS})
    for name, column, meaning in _COUNTERS:
        family = CounterMetricFamily(f"afterclick_{name}", meaning, labels=_LABELS)
        for labels, sums_of_series in sums.items():
            family.add_metric(labels, sums_of_series[column])
        yield family


def deployment_gauges(state: State, reports: RecentReports) -> list[Metric]:
    """What is live, and what the report of each running experiment and holdout says."""
    families: list[Metric] = []

    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        families.append(family := GaugeMetricFamily(f"afterclick_{name}", meaning, labels=labels))
        return family

    share = gauge("traffic_share", "Share of users routed to each arm.", *_LABELS[:-1])
    for route in state.routes:
        study = ("", route.study or "") if route.arm == HOLDOUT else (route.study or "", "")
        share.add_metric([route.version, *study, route.arm], route.share)
    refresh = gauge("feature_refresh_seconds", "The longest features.refresh among the live models.")
    refresh.add_metric([], max((spec.refresh for spec in state.live_specs), default=0) / SECOND)

    of_study, of_arm = ("experiment", "holdout"), ("experiment", "holdout", "arm")
    verdict = gauge("verdict", "1 for the decision that the report gives.", *of_study, "decision")
    mismatch = gauge("sample_ratio_mismatch", "1 if the arms' sizes cannot be chance.", *of_study)
    users = gauge("enrolled_users", "Users enrolled in the arm.", *of_arm)
    harmful = gauge("clearly_harmful", "1 if the arm is clearly worse than the baseline.", *of_arm)
    bounds = {
        "lift": gauge("lift", "Relative change from the baseline; 0.05 is +5%.", *of_arm, "metric"),
        "low": gauge("lift_low", "Lower end of the lift's always-valid interval.", *of_arm, "metric"),
        "high": gauge("lift_high", "Upper end of the lift's always-valid interval.", *of_arm, "metric"),
    }
    for running in filter(None, [state.experiment, *state.running_holdouts]):
        report = reports.get(running.name)
        study = ("", report.name) if report.kind == "holdout" else (report.name, "")
        verdict.add_metric([*study, report.decision], 1)
        mismatch.add_metric(study, report.sample_ratio.mismatch)
        for arm, figures in report.arms.items():
            users.add_metric([*study, arm], figures.users)
        for arm, comparison in report.comparisons.items():
            harmful.add_metric([*study, arm], comparison.clearly_harmful)
            for metric, lift in comparison.lifts.items():
                for bound, family in bounds.items() if lift else ():
                    family.add_metric([*study, arm, metric], getattr(lift, bound))
    return families

"""The business metrics. Each is a ratio of two sums over users, or one sum per user."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    numerator: str  # a sum of the table `user_days`, or total_gmv or triggered_impressions
    denominator: str | None = None  # None: per enrolled user
    percent: bool = False
    decimals: int = 2
    table: Literal["main", "by trigger"] = "main"  # of a report
    neutral: bool = False  # more or less of it is neither good nor bad

    @property
    def sums(self) -> tuple[str, ...]:
        return (self.numerator, self.denominator) if self.denominator else (self.numerator,)

    def of(self, sums: Mapping[str, float], users: int) -> float | None:
        denominator = sums[self.denominator] if self.denominator else users
        return sums[self.numerator] / denominator if denominator else None


METRICS = {
    "ctr": Metric("CTR", "clicks", "impressions", percent=True),
    "cvr": Metric("CVR", "purchases", "clicks", percent=True),
    "ctcvr": Metric("CTCVR", "purchases", "impressions", percent=True, decimals=3),
    "revenue": Metric("revenue per user", "revenue", decimals=3),
    "gmv": Metric("GMV per user", "gmv"),
    "total_gmv": Metric("total GMV per user", "total_gmv"),
    "roi": Metric("ROI", "gmv", "revenue"),
    "relevant_impressions": Metric(
        "relevant impressions per user", "similar_impressions", table="by trigger", neutral=True
    ),
    "s_ctr": Metric("S-CTR", "similar_clicks", "similar_impressions", percent=True, table="by trigger"),
    "diverse_impressions": Metric(
        "diverse impressions per user", "cross_impressions", table="by trigger", neutral=True
    ),
    "c_ctr": Metric("C-CTR", "cross_clicks", "cross_impressions", percent=True, table="by trigger"),
    "ccer": Metric(
        "CCER", "cross_impressions", "triggered_impressions", percent=True, table="by trigger", neutral=True
    ),
}


def sums_behind(metrics: Iterable[str]) -> set[str]:
    return {name for key in metrics for name in METRICS[key].sums}


# Whom each guardrail protects, following the launch decision of the DPSA paper.
GUARDRAILS = {"ctr": "users", "ctcvr": "users", "gmv": "sellers", "roi": "sellers", "revenue": "platform"}

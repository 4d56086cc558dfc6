"""The business metrics. Each is a ratio of two sums over users, or one sum per user."""

from collections.abc import Mapping
from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    numerator: str
    denominator: str | None = None  # None: per enrolled user

    @property
    def sums(self) -> tuple[str, ...]:
        return (self.numerator, self.denominator) if self.denominator else (self.numerator,)

    def of(self, sums: Mapping[str, float], users: int) -> float | None:
        denominator = sums[self.denominator] if self.denominator else users
        return sums[self.numerator] / denominator if denominator else None


METRICS = {
    "ctr": Metric("CTR", "clicks", "impressions"),
    "cvr": Metric("CVR", "purchases", "clicks"),
    "ctcvr": Metric("CTCVR", "purchases", "impressions"),
    "revenue": Metric("revenue per user", "revenue"),
    "gmv": Metric("GMV per user", "gmv"),
    "total_gmv": Metric("total GMV per user", "total_gmv"),
    "roi": Metric("ROI", "gmv", "revenue"),
    "relevant_impressions": Metric("relevant impressions per user", "similar_impressions"),
    "s_ctr": Metric("S-CTR", "similar_clicks", "similar_impressions"),
    "diverse_impressions": Metric("diverse impressions per user", "cross_impressions"),
    "c_ctr": Metric("C-CTR", "cross_clicks", "cross_impressions"),
    "ccer": Metric("CCER", "cross_impressions", "triggered_impressions"),
}

# Whom each guardrail protects, following the launch decision of the DPSA paper.
GUARDRAILS = {"ctr": "users", "ctcvr": "users", "gmv": "sellers", "roi": "sellers", "revenue": "platform"}

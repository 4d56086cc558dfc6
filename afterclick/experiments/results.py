"""What a report holds. These models are also its JSON."""

from typing import Literal

from pydantic import BaseModel

# The first two are for experiments, the next two for holdouts.
Decision = Literal["ship", "stop", "better", "worse", "continue", "inconclusive", "withheld"]


class Lift(BaseModel):
    """A relative change, 0.05 for +5%, with an interval that is valid however often it is read."""

    lift: float
    low: float
    high: float


class SampleRatio(BaseModel):
    p_value: float | None  # valid however often it is read
    mismatch: bool


class Totals(BaseModel):
    """Plain sums over every user, and their ratios. A ratio is None where its denominator is zero."""

    users: int
    requests: int
    impressions: int
    clicks: int
    purchases: int
    relevant_impressions: int
    diverse_impressions: int
    revenue: float
    gmv: float
    ctr: float | None
    cvr: float | None
    ctcvr: float | None
    s_ctr: float | None
    c_ctr: float | None
    ccer: float | None
    roi: float | None
    # Each metric as its lift sees it: without bots, capped, and with sums taken per user.
    compared: dict[str, float | None]


class Arm(Totals):
    total_gmv: float  # all that these users bought once enrolled, attributed or not
    users_set_aside: int
    users_capped: int
    before: dict[str, float | None]  # like `compared`, for the same users before the study
    versions: dict[str, float]  # each one's share of the requests
    version: str | None  # its latest; None for a holdout's others, unless one version served them all
    model: str | None
    model_age_days: float | None  # since the end of its training data


class Look(BaseModel):
    """The cumulative result at the end of a day."""

    date: str
    days: int
    users: int
    lifts: dict[str, Lift | None]


class Week(Look):
    week: int
    days_with_traffic: int
    partial: bool
    own_lifts: dict[str, Lift | None]  # of this week alone
    versions: dict[str, float]  # each one's share of the arm's requests in this week


class Guardrail(BaseModel):
    protects: str
    status: Literal["no harm shown", "harmed", "too little data"]


class Comparison(BaseModel):
    """One arm against the baseline. A lift is None while there is too little data for an interval."""

    lifts: dict[str, Lift | None]
    guardrails: dict[str, Guardrail]
    clearly_harmful: bool
    timeline: list[Look] = []  # of the primary metric
    weeks: list[Week] = []  # of a holdout, with the guardrails too


class Scenario(BaseModel):
    arms: dict[str, Totals]
    lifts: dict[str, dict[str, Lift | None]]  # by arm, then by metric


class Verdict(BaseModel):
    decision: Decision
    verdict: str
    winner: str | None = None  # the arm to ship
    harmful: list[str] = []  # the arms that lower the primary metric or a guardrail
    days_left: float | None = None


class Report(Verdict):
    kind: Literal["experiment", "holdout"]
    name: str
    metric: str
    share: float
    min_days: float
    running: bool
    outcome: str | None
    frozen: str | None  # why a holdout is no longer retrained
    started_at: str
    ended_at: str | None
    days: float  # from its first request to its last
    baseline: str
    arms: dict[str, Arm]
    comparisons: dict[str, Comparison]
    scenarios: dict[str, Scenario]
    sample_ratio: SampleRatio
    recipes: dict[str, str]  # of each version that served

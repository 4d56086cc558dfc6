"""Simulated studies, whose truth is known, with or without users who are not ordinary shoppers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afterclick.clock import DAY
from afterclick.experiments.activity import CUPED_DAYS, SUMS, Indices, StudyActivity
from afterclick.experiments.statistics import Column

DAYS = 14
BEFORE, DURING = "before", "during"
CRAWLER, CLICK_BOT, WHALE = "crawler", "click bot", "whale"


@dataclass(frozen=True)
class Design:
    """Users differ widely in how often they come, how much they click and what they spend."""

    users: int = 4_000
    visits_a_day: float = 0.3
    lift: float = 0.0  # in the chance of a click, and so in orders, revenue and GMV too
    spend_lift: float = 0.0  # in the value of an order
    spenders: float = 1.0  # the share of users, those with the largest budgets, whom `spend_lift` reaches
    baseline_share: float = 0.5
    days: int = DAYS
    outliers: tuple[str, ...] = ()  # each is one of the users, in whichever arm that user falls
    periods: tuple[str, ...] = (BEFORE, DURING)  # outside these, the outliers shop like anyone else
    crawler_ids: int = 0  # requests by a crawler that takes a new id for each


class _Rows(NamedTuple):
    day: Indices
    user: Indices
    sums: dict[str, Column]


def simulate(design: Design, seed: int) -> StudyActivity:
    """A study, and the two weeks before it. A seed gives the same shoppers with outliers and without."""
    random = np.random.default_rng(seed)
    arm = _assign(design, design.users, random)
    visit_rate = design.visits_a_day * random.lognormal(-0.5, 1, design.users)
    click_rate = random.beta(2, 22, design.users)
    budget = random.lognormal(3, 0.7, design.users)
    reached = budget >= np.quantile(budget, 1 - design.spenders)

    def shop(days: int, click_rate: Column, budget: Column) -> _Rows:
        visits = random.poisson(visit_rate, (days, design.users))
        day, user = np.nonzero(visits)
        return _Rows(day, user, _visits(visits[day, user], click_rate[user], 0.08, budget[user], random))

    treated = (
        np.minimum(1, click_rate * (1 + design.lift * arm)),
        budget * (1 + design.spend_lift * arm * reached),
    )
    periods = {BEFORE: [shop(CUPED_DAYS, click_rate, budget)], DURING: [shop(design.days, *treated)]}
    hosts = random.choice(np.unique(periods[DURING][0].user), len(design.outliers), replace=False)
    for kind, user in zip(design.outliers, hosts, strict=True):
        size = 1_000 ** random.random()  # from one that passes for a keen shopper to one that outdoes an arm
        for period in design.periods:
            days = CUPED_DAYS if period == BEFORE else design.days
            periods[period].append(_outlier(kind, user, size, days, random))
    ids = design.crawler_ids
    crawled = _visits(np.ones(ids, int), 0, 0, 0, random)
    periods[DURING].append(
        _Rows(random.integers(design.days, size=ids), design.users + np.arange(ids), crawled)
    )
    arm = np.concatenate([arm, _assign(design, ids, random)])

    earlier, (day, user, sums) = _joined(periods[BEFORE]), _joined(periods[DURING])
    enrolled, first_row, user = np.unique(user, return_index=True, return_inverse=True)
    return StudyActivity(
        arms=["control", "treatment"],
        scenarios=[""],
        first_request_at=0,
        last_request_at=design.days * DAY,
        arm=arm[enrolled],
        first_day=day[first_row],
        before={name: np.bincount(earlier.user, earlier.sums[name], len(arm))[enrolled] for name in SUMS},
        user=user,
        day=day,
        scenario=np.zeros_like(day),
        sums=sums,
    )


def _assign(design: Design, users: int, random: np.random.Generator) -> Indices:
    return (random.random(users) >= design.baseline_share).astype(np.intp)


def _outlier(kind: str, user: int, size: float, days: int, random: np.random.Generator) -> _Rows:
    if kind == WHALE:
        day, sums = random.integers(days, size=1), _visits(np.ones(1, int), 1, 1, 100 * size, random)
    else:
        day, click_rate = np.arange(days), 0.9 if kind == CLICK_BOT else 0
        sums = _visits(1 + random.poisson(size, days), click_rate, 0, 0, random)
    return _Rows(day, np.full_like(day, user), sums)


def _visits(
    requests: Indices,
    click_rate: Column | float,
    purchase_rate: float,
    budget: Column | float,
    random: np.random.Generator,
) -> dict[str, Column]:
    similar, cross = 4 * requests, 6 * requests
    similar_clicks, cross_clicks = random.binomial([similar, cross], click_rate)
    clicks = similar_clicks + cross_clicks
    purchases = random.binomial(clicks, purchase_rate)
    gmv = purchases * budget * random.lognormal(0, 0.7, len(requests))
    sums = {
        "requests": requests,
        "impressions": similar + cross,
        "triggered_impressions": similar + cross,
        "similar_impressions": similar,
        "cross_impressions": cross,
        "clicks": clicks,
        "similar_clicks": similar_clicks,
        "cross_clicks": cross_clicks,
        "purchases": purchases,
        "revenue": random.gamma(2 * clicks, 0.15),
        "gmv": gmv,
        "total_gmv": gmv,
    }
    return {name: sums.get(name, np.zeros_like(requests)).astype(np.float64) for name in SUMS}


def _joined(parts: list[_Rows]) -> _Rows:
    """In order of day."""
    day, user = np.concatenate([part.day for part in parts]), np.concatenate([part.user for part in parts])
    order = np.argsort(day, kind="stable")
    sums = {name: np.concatenate([part.sums[name] for part in parts])[order] for name in SUMS}
    return _Rows(day[order], user[order], sums)

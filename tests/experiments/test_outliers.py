"""Reports on studies that have crawlers, click bots and whales among their shoppers."""

from dataclasses import replace

import numpy as np
import pytest

from afterclick.clock import DAY
from afterclick.experiments.cohort import Cohort
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.outliers import cap, find_bots
from afterclick.experiments.report import experiment_report, holdout_report
from afterclick.experiments.statistics import estimate_lift
from afterclick.reports.console import render_study
from afterclick.reports.experiment_tables import main_tables
from benchmarks.studies import Design, simulate
from tests.support.studies import LoggedShop, as_text, record, ship, shoppers, users_in

USERS = 3_000
CRAWLER = {"impressions": 40_000}
CLICK_BOT = {"impressions": 5_000, "clicks": 5_000, "revenue": 1_250}
WHALE = {"impressions": 10, "clicks": 1, "purchases": 1, "revenue": 0.25, "gmv": 1e6}


def report_with(settings, name, *, before=None, during=None, count=1, holdout=False):
    """Equal arms, with `count` more users in the baseline who have these sums in each period."""
    shop = LoggedShop(replace(settings, database_url=f"sqlite:///{settings.home / name}"))
    ship(shop.deployments, "din")
    earlier = shop.deployments.state()
    if holdout:
        shop.deployments.start_holdout("h", 0.05, min_days=0)
    else:
        shop.deployments.start_experiment("h", [record(shop.deployments, "duin")], 0.5, min_days=0)
    shop.follow()
    extra = list(users_in(shop, "holdout" if holdout else "control"))[-count:]

    shop.state = earlier
    shop.add_sums(shoppers(USERS, seed=1) | dict.fromkeys(extra, before or {}))
    shop.follow()
    for day in range(2):
        shop.now += DAY
        shop.add_sums(shoppers(USERS, seed=2 + day) | dict.fromkeys(extra, during or {}), scenario="cart")
    return (holdout_report if holdout else experiment_report)(shop.deployments, "h")


def every_lift(report):
    ((arm, comparison),) = report.comparisons.items()
    groups = [
        comparison.lifts,
        report.scenarios["cart"].lifts[arm],
        *(look.lifts for look in [*comparison.timeline, *comparison.weeks]),
    ]
    return [lift for lifts in groups for lift in lifts.values() if lift]


def assert_about_the_same(report, clean, wider):
    assert report.decision == clean.decision == "continue"
    for lift, without in zip(every_lift(report), every_lift(clean), strict=True):
        assert without.low <= lift.lift <= without.high
        assert lift.high - lift.low == pytest.approx(without.high - without.low, rel=wider)


def test_one_crawler_makes_no_winner_and_the_table_agrees(local_settings):
    report = report_with(local_settings, "a", before={"impressions": 120_000}, during={"impressions": 20_000})
    assert_about_the_same(report, report_with(local_settings, "clean"), wider=0.01)

    control, treatment = report.arms.values()
    assert (control.users_set_aside, treatment.users_set_aside) == (1, 0)
    assert control.ctr < 0.7 * treatment.ctr, "the totals keep all that was reported"
    shown = [row for table in main_tables(report) for row in table.rows if row[0].text == "CTR"]
    assert [[float(cell.text[:-1]) for cell in row[1:3]] for row in shown] == [
        pytest.approx([10, 10], abs=0.3)
    ]
    for form in (as_text(report), render_study(report)):
        assert "1 user was set aside" in form


@pytest.mark.parametrize("holdout", [False, True], ids=["equal arms", "5% holdout"])
@pytest.mark.parametrize("periods", [["before"], ["during"], ["before", "during"]], ids=" and ".join)
@pytest.mark.parametrize("bot", [CRAWLER, CLICK_BOT], ids=["crawlers", "click bots"])
def test_ten_bots_in_one_arm_change_no_interval(local_settings, bot, periods, holdout):
    report = report_with(local_settings, "a", **dict.fromkeys(periods, bot), count=10, holdout=holdout)
    assert_about_the_same(report, report_with(local_settings, "clean", holdout=holdout), wider=0.03)
    assert [arm.users_set_aside for arm in report.arms.values()] == [10, 0]


@pytest.mark.parametrize("periods", [["before"], ["during"], ["before", "during"]], ids=" and ".join)
def test_a_whale_is_capped(local_settings, periods):
    report = report_with(local_settings, "a", **dict.fromkeys(periods, WHALE))
    assert_about_the_same(report, report_with(local_settings, "clean"), wider=0.15)
    assert [(arm.users_capped, arm.users_set_aside) for arm in report.arms.values()] == [(1, 0), (0, 0)]
    assert (report.arms["control"].gmv > 2e6) == ("during" in periods)
    assert "1 user was capped" in as_text(report)


def test_ordinary_users_are_compared_as_they_are(local_settings):
    for arm in report_with(local_settings, "clean").arms.values():
        assert (arm.users_capped, arm.users_set_aside) == (0, 0)
        assert (arm.compared["ctr"], arm.compared["gmv"]) == pytest.approx((arm.ctr, arm.gmv / arm.users))


def test_no_users_arm_changes_who_is_set_aside_or_capped():
    activity = simulate(Design(lift=0.5, outliers=("crawler", "click bot", "whale") * 10), seed=0)
    shuffled = replace(activity, arm=np.random.default_rng(0).permutation(activity.arm))
    one, other = (Cohort(each) for each in (activity, shuffled))
    assert one.set_aside.any()
    assert (one.set_aside == other.set_aside).all()
    assert one.capped(["gmv"]).any()
    assert (one.capped(["gmv"]) == other.capped(["gmv"])).all()


@pytest.mark.parametrize(("count", "impressions", "found"), [(500_000, 10, False), (500, 10_000, True)])
def test_no_number_of_crawlers_moves_the_bounds(count, impressions, found):
    ordinary = simulate(Design(), seed=0).per_user(["impressions", "clicks"])
    crawled = {
        "impressions": np.pad(ordinary["impressions"], (0, count), constant_values=impressions),
        "clicks": np.pad(ordinary["clicks"], (0, count)),
    }
    users = len(ordinary["clicks"])
    assert (find_bots(crawled)[:users] == find_bots(ordinary)).all()
    assert (cap(crawled)["impressions"][:users] == cap(ordinary)["impressions"]).all()
    assert find_bots(crawled)[users:].all() == found


def test_large_orders_that_a_treatment_really_wins_still_count_for_it():
    activity = simulate(Design(), seed=0)
    treated_orders = np.flatnonzero((activity.sums["gmv"] > 0) & (activity.arm[activity.user] == 1))
    activity.sums["gmv"][treated_orders[:40]] += 5_000
    cohort = Cohort(activity)
    assert estimate_lift(METRICS["gmv"], *cohort.samples(["gmv"]).values()).low > 0.5
    assert cohort.capped(["gmv"]).sum() >= 35

import pytest
from markupsafe import escape

from afterclick.clock import DAY, HOUR, MINUTE
from afterclick.eventlog.events import Incoming
from afterclick.experiments.activity import read_activity
from afterclick.experiments.assignment import bucket
from afterclick.experiments.cohort import Cohort
from afterclick.experiments.guardrail import stop_if_harmful
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.report import experiment_report, holdout_report, read_report
from afterclick.reports.console import render_study
from tests.support.studies import LoggedShop, as_text, record, ship, users_in, with_experiment


def test_totals_equal_what_was_sent_and_the_better_arm_ships(database_settings):
    shop = with_experiment(database_settings, min_days=3)
    shop.browse(600, {"v1": 0.1, "v2": 0.2}, days=3)
    report = experiment_report(shop.deployments, "e")

    for name, arm in report.arms.items():
        assert {key: getattr(arm, key) for key in shop.sent[name]} == shop.sent[name]
        assert arm.total_gmv == arm.gmv
        assert sum(scenario.arms[name].clicks for scenario in report.scenarios.values()) == arm.clicks
        assert sum(scenario.arms[name].users for scenario in report.scenarios.values()) == arm.users
        assert arm.model_age_days == 3
    assert sum(arm.users for arm in report.arms.values()) == 600
    assert list(report.scenarios) == ["product", "cart"]
    comparison = report.comparisons["treatment"]
    assert comparison.lifts["ctr"].low < 1 < comparison.lifts["ctr"].high
    assert [look.days for look in comparison.timeline] == [1, 2, 3]
    assert comparison.timeline[-1].lifts["ctr"] == comparison.lifts["ctr"]
    assert (report.decision, report.winner) == ("ship", "treatment")


def test_each_metric_has_its_denominator(local_settings):
    shop = with_experiment(local_settings)
    user_id = next(users_in(shop, "control"))
    visit, untriggered = shop.visit(user_id), shop.visit(user_id, trigger_id=None)
    for category, shown, clicked, request in (
        ("a", 60, 6, visit),
        ("b", 20, 3, visit),
        ("c", 20, 1, untriggered),
    ):
        for number in range(shown):
            request.send("impression", f"{category}{number}")
        for number in range(clicked):
            request.send("click", f"{category}{number}", revenue=1)
    visit.send("purchase", "a0", value=60)
    visit.send("purchase", "a1", value=40)
    shop.flush()

    arm = experiment_report(shop.deployments, "e").arms["control"]
    assert (arm.users, arm.requests, arm.impressions) == (1, 2, 100)
    assert (arm.ctr, arm.cvr, arm.ctcvr) == (0.1, 0.2, 0.02)
    assert (arm.s_ctr, arm.c_ctr, arm.ccer) == (0.1, 0.15, 0.25)
    assert (arm.relevant_impressions, arm.diverse_impressions) == (60, 20)
    assert (arm.revenue, arm.gmv, arm.roi) == (10, 100, 10)
    text = " ".join(as_text(experiment_report(shop.deployments, "e")).lower().split())
    assert [metric.title for metric in METRICS.values() if metric.title.lower() not in text] == []
    assert all(shown in text for shown in ("ctcvr 2.000%", "roi 10.00", "ccer 25.00%"))


def test_total_gmv_counts_any_order_from_enrolment_until_attribution_ends(local_settings):
    shop = with_experiment(local_settings)
    user_id, stranger, *_ = users_in(shop, "control")

    def buy(buyer, value):
        shop.send(Incoming("purchase", buyer, "z9", value=value))
        shop.flush()

    buy(user_id, 1)
    shop.visit(user_id)
    buy(user_id, 20)
    buy(stranger, 300)
    shop.deployments.stop_experiment("e")
    shop.now += 8 * DAY
    buy(user_id, 4_000)
    arm = experiment_report(shop.deployments, "e").arms["control"]
    assert (arm.users, arm.gmv, arm.total_gmv) == (1, 0, 20)


def test_cuped_sees_only_the_orders_from_before_the_study(local_settings):
    shop = with_experiment(local_settings)
    user_id = next(users_in(shop, "control"))
    shop.send(Incoming("purchase", user_id, "z9", value=1))
    shop.flush()
    shop.visit(user_id).send("purchase", "a1", value=20)
    shop.flush()

    control = Cohort(read_activity(shop.deployments.engine, shop.state.experiment)).samples(["total_gmv"])[
        "control"
    ]
    assert (control.before["total_gmv"].tolist(), control.during["total_gmv"].tolist()) == ([1], [20])


def test_a_study_without_traffic_has_a_report(database_settings):
    report = experiment_report(with_experiment(database_settings).deployments, "e")
    assert (report.decision, report.days_left) == ("continue", 7)
    assert [(arm.users, arm.ctr) for arm in report.arms.values()] == [(0, None), (0, None)]


def lopsided(settings, ctr):
    shop = with_experiment(settings, auto_stop=True, min_days=0)
    shop.browse(600, ctr)
    for user_id in list(users_in(shop, "control"))[-200:]:
        shop.visit(user_id)
    shop.flush()
    return shop


def test_lopsided_arms_withhold_a_win(local_settings):
    shop = lopsided(local_settings, {"v1": 0.05, "v2": 0.3})
    report = experiment_report(shop.deployments, "e")
    assert (report.decision, report.winner) == ("withheld", None)
    assert "sample-ratio mismatch" in report.verdict


def test_harm_is_called_and_stopped_though_the_arms_are_lopsided(local_settings):
    shop = lopsided(local_settings, {"v1": 0.3, "v2": 0.05})
    report = experiment_report(shop.deployments, "e")
    assert "treatment lowers CTR" in stop_if_harmful(shop.deployments)
    assert (report.decision, report.sample_ratio.mismatch) == ("stop", True)
    assert report.verdict.index("lowers CTR") < report.verdict.index("sample-ratio mismatch")


def test_an_arm_that_loses_users_is_stopped_though_those_who_remain_click_as_usual(local_settings):
    shop = lopsided(local_settings, {"v1": 0.3, "v2": 0.3})
    assert "sample-ratio mismatch" in stop_if_harmful(shop.deployments)
    assert shop.deployments.state().experiment is None


def test_the_verdict_names_a_harmful_treatment_before_an_open_one(local_settings):
    shop = LoggedShop(local_settings)
    ship(shop.deployments, "din")
    shop.deployments.start_experiment("e", [record(shop.deployments, name) for name in "ab"], 0.33)
    shop.browse(900, {"v1": 0.3, "v2": 0.31, "v3": 0.1})
    report = experiment_report(shop.deployments, "e")
    assert report.verdict.startswith("Harm: treatment-2 lowers CTR")
    assert (report.decision, report.harmful) == ("continue", ["treatment-2"])


def test_a_win_waits_for_a_full_week_of_traffic(local_settings):
    shop = with_experiment(local_settings)
    shop.browse(300, {"v1": 0.1, "v2": 0.3}, days=2)
    early = experiment_report(shop.deployments, "e")
    assert early.comparisons["treatment"].lifts["ctr"].low > 0
    assert (early.decision, early.winner, early.days_left) == ("continue", None, 5)

    shop.now += 4 * DAY
    assert experiment_report(shop.deployments, "e").days_left == 5, "idle days show nothing"
    shop.browse(300, {"v1": 0.1, "v2": 0.3})
    assert experiment_report(shop.deployments, "e").decision == "ship"


@pytest.mark.parametrize("users", [60, 600], ids=["before an interval", "with one"])
def test_the_days_left_follow_a_ramp(local_settings, users):
    shop = with_experiment(local_settings, min_days=0)
    shop.browse(users, {"v1": 0.05, "v2": 0.05}, days=3)
    before = experiment_report(shop.deployments, "e").days_left
    shop.deployments.ramp_experiment("e", 0.05)
    assert experiment_report(shop.deployments, "e").days_left == pytest.approx(10 * before, rel=0.05)


def test_only_requests_routed_by_a_holdout_count_in_it_and_earlier_ones_are_its_past(database_settings):
    shop = LoggedShop(database_settings)
    ship(shop.deployments, "din")
    shop.follow()
    shop.deployments.start_holdout("h", 0.5)

    def show(item_ids):
        for user in range(20):
            visit = shop.visit(f"u{user}")
            for item_id in item_ids:
                visit.send("impression", item_id)
        shop.flush()
        shop.now += HOUR

    show(["a1"])  # by a replica that has not heard of the holdout yet
    shop.follow()
    show(["a1", "a2"])
    shop.deployments.stop_holdout("h")
    shop.follow()
    show(["a1", "a2", "a3", "a4"])

    arms = holdout_report(shop.deployments, "h").arms
    assert arms["holdout"].users == sum(bucket("h", f"u{user}") < 5_000 for user in range(20))
    assert [arm.impressions for arm in arms.values()] == [2 * arm.users for arm in arms.values()]
    activity = read_activity(shop.deployments.engine, shop.state.holdouts["h"])
    assert activity.before["impressions"].tolist() == [1] * 20


def test_a_holdout_shows_each_weeks_own_effect_and_the_cumulative_one(local_settings):
    shop = LoggedShop(local_settings)
    ship(shop.deployments, "din")
    shop.deployments.start_holdout("h", 0.25)
    for week in range(3):
        if week == 1:
            ship(shop.deployments, "duin", strategy="replace")
        shop.browse(800, {"v1": 0.2, "v2": 0.4})
        shop.now += 6 * DAY

    report = holdout_report(shop.deployments, "h")
    weeks = report.comparisons["others"].weeks
    for week, own, cumulative in zip(weeks, (0, 1, 1), (0, 1 / 2, 2 / 3), strict=True):
        assert week.own_lifts["ctr"].low < own < week.own_lifts["ctr"].high
        assert week.lifts["ctr"].low < cumulative < week.lifts["ctr"].high
    assert weeks[1].own_lifts["ctr"].lift > 1.5 * weeks[1].lifts["ctr"].lift
    assert [week.versions for week in weeks] == [{"v1": 1}, {"v2": 1}, {"v2": 1}]
    assert report.decision == "better"


def test_a_week_is_partial_until_it_has_seven_whole_days(local_settings):
    shop = LoggedShop(local_settings)
    ship(shop.deployments, "din")
    shop.deployments.start_holdout("h", 0.5)

    def weeks():
        found = holdout_report(shop.deployments, "h").comparisons["others"].weeks
        return [(week.week, week.days_with_traffic, week.partial) for week in found]

    shop.browse(10, {"v1": 0.2}, days=7)
    shop.now -= HOUR
    assert weeks() == [(1, 7, True)]
    shop.now += HOUR
    shop.browse(10, {"v1": 0.2})
    assert weeks() == [(1, 7, False), (2, 1, True)]
    assert "Week 2, partial" in as_text(holdout_report(shop.deployments, "h"))


def test_a_holdout_shows_the_versions_that_served_and_a_promotion_relabels_nothing(database_settings):
    shop = LoggedShop(database_settings)
    ship(shop.deployments, "din")
    shop.browse(50, {"v1": 0})
    shop.deployments.start_holdout("h", 0.2)
    shop.deployments.start_experiment("e", [record(shop.deployments, "duin")], 0.44)
    shop.browse(300, {"v1": 0, "v2": 0})
    report = holdout_report(shop.deployments, "h")
    others = report.arms["others"]
    assert others.version is None

    on_v2 = shop.sent["treatment"]["impressions"] / others.impressions
    assert others.versions == pytest.approx({"v1": 1 - on_v2, "v2": on_v2})
    assert report.arms["holdout"].versions == {"v1": 1}
    assert f"v2 {on_v2:.0%}" in as_text(report)

    shop.deployments.stop_experiment("e", ship="treatment")
    shop.deployments.stop_holdout("h")
    shop.browse(50, {"v2": 0})
    assert holdout_report(shop.deployments, "h").arms["others"] == others


def test_a_frozen_holdout_says_why_in_every_form(local_settings):
    shop = LoggedShop(local_settings)
    ship(shop.deployments, "din")
    shop.deployments.start_holdout("h", 0.5)
    state = shop.deployments.state()
    state.holdouts["h"].frozen = why = "Its model's code has changed, so v1 is no longer retrained."
    report = read_report(shop.deployments, state, state.holdouts["h"])
    assert report.model_dump()["frozen"] == why
    assert why in as_text(report)
    assert escape(why) in render_study(report)


def test_total_gmv_keeps_the_orders_of_a_client_whose_clock_is_behind(local_settings):
    shop = with_experiment(local_settings)
    visit = shop.visit(next(users_in(shop, "control")))
    visit.send("purchase", "a1", value=1, timestamp=shop.now - HOUR)
    shop.send(Incoming("purchase", visit.user_id, "z9", shop.now - MINUTE, value=20))
    shop.flush()
    arm = experiment_report(shop.deployments, "e").arms["control"]
    assert (arm.gmv, arm.total_gmv) == (1, 21)


def test_a_treatment_with_none_of_a_noisy_metric_gets_a_verdict(local_settings):
    shop = with_experiment(local_settings, metric="revenue")
    visits = [shop.visit(f"u{number}") for number in range(300)]
    for number, visit in enumerate(visit for visit in visits if visit.arm == "control"):
        visit.send("impression", "a1")
        visit.send("click", "a1", revenue=1 if number else 5_000)
    shop.flush()
    report = experiment_report(shop.deployments, "e")
    assert report.comparisons["treatment"].lifts["revenue"].lift == -1
    assert report.decision == "stop"


def test_a_study_too_young_for_an_interval_says_how_long_that_takes(local_settings):
    shop = with_experiment(local_settings)
    for pair in list(zip(users_in(shop, "control"), users_in(shop, "treatment"), strict=False))[:5]:
        for user_id in pair:
            visit = shop.visit(user_id)
            visit.send("impression", "a1")
            visit.send("click", "a1")
        shop.flush()
        shop.now += 12 * HOUR
    assert experiment_report(shop.deployments, "e").verdict.startswith("Keep running for about 10 more days")


def test_years_without_traffic_add_no_weeks_and_no_wait(local_settings):
    shop = LoggedShop(local_settings)
    ship(shop.deployments, "din")
    shop.deployments.start_holdout("h", 0.5)
    for _ in range(2):
        shop.browse(200, {"v1": 0.3})
        shop.now += 7_000 * DAY
    report = holdout_report(shop.deployments, "h")
    assert [look.days for look in report.comparisons["others"].weeks] == [7, 7_002]
    assert report.days_left < 7_000

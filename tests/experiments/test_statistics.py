import math

import numpy as np
import pyarrow as pa
import pytest
from tea_tasting import RatioOfMeans

from afterclick.experiments import analysis
from afterclick.experiments.activity import SUMS
from afterclick.experiments.cohort import Cohort
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.statistics import Sample, check_sample_ratio, estimate_lift, sequential_bound
from benchmarks.studies import Design, simulate
from benchmarks.study_errors import Case, rates


def samples(design, seed=0):
    return list(Cohort(simulate(design, seed)).samples(SUMS).values())


def without_history(sample):
    return Sample(sample.during, {name: np.zeros_like(column) for name, column in sample.before.items()})


def test_daily_looks_at_equal_arms_seldom_find_a_winner():
    seen = rates(Case(Design(users=1_500)), trials=60)
    assert seen["ship"] <= 0.05
    assert seen["automatic stop"] <= 0.05


def test_a_planted_lift_is_found_and_covered():
    seen = rates(Case(Design(lift=0.2)), trials=20)
    assert seen["ship"] >= 0.9
    assert seen["CTR always covered"] >= 0.95


def test_interval_is_the_sequential_bound_times_the_spread_from_resampling_users():
    arms = [without_history(sample) for sample in samples(Design())]
    random = np.random.default_rng(0)

    def resampled_ctr(sample):
        clicks, impressions = sample.during["clicks"], sample.during["impressions"]
        users = random.integers(len(clicks), size=(1_000, len(clicks)))
        return clicks[users].sum(1) / impressions[users].sum(1)

    spread = np.std(resampled_ctr(arms[1]) / resampled_ctr(arms[0]))
    users = sum(len(arm.during["clicks"]) for arm in arms)
    lift = estimate_lift(METRICS["ctr"], *arms)
    assert (lift.high - lift.low) / 2 == pytest.approx(sequential_bound(users, 0.05) * spread, rel=0.1)


@pytest.mark.parametrize(("sizes", "in_equal_arms"), [((100, 100), 200), ((50, 200), 160)])
def test_the_bound_counts_the_users_that_two_equal_arms_would_need(sizes, in_equal_arms):
    sums = [{"gmv": np.resize([999.0, 1001.0], size)} for size in sizes]
    lift = estimate_lift(METRICS["gmv"], *(without_history(Sample(arm, arm)) for arm in sums))
    error = np.sqrt(sum(1 / (size - 1) for size in sizes)) / 1000
    assert lift.high == pytest.approx(sequential_bound(in_equal_arms, 0.05) * error, rel=0.005)


def test_sequential_bound_is_about_three_standard_errors_at_its_tightest():
    assert sequential_bound(2_000, 0.05) == pytest.approx(3.04, abs=0.01)
    assert min(sequential_bound(200, 0.05), sequential_bound(10**6, 0.05)) > 3.5


@pytest.mark.parametrize(("name", "with_past"), [("ctr", False), ("gmv", False), ("gmv", True)])
def test_the_lift_and_its_error_are_tea_tastings(name, with_past):
    arms, metric = samples(Design(lift=0.1)), METRICS[name]
    arms = arms if with_past else [without_history(arm) for arm in arms]
    columns = {"arm": np.repeat([0, 1], [len(arm.during["clicks"]) for arm in arms])}
    for role, sum_name in zip(("numer", "denom"), metric.sums, strict=False):
        columns[role] = np.concatenate([arm.during[sum_name] for arm in arms])
    columns["numer_covariate"] = np.concatenate([arm.before[metric.numerator] for arm in arms])
    sigmas = sequential_bound(4 / sum(1 / np.bincount(columns["arm"])), 0.05)
    roles = {role: role for role in columns if role != "arm"}
    test = RatioOfMeans(**roles, use_t=False, confidence_level=math.erf(sigmas / math.sqrt(2)))

    expected, lift = test.analyze(pa.table(columns), 0, 1, "arm"), estimate_lift(metric, *arms)

    low = min(expected.rel_effect_size_ci_lower, expected.effect_size_ci_lower / expected.control)
    high = max(expected.rel_effect_size_ci_upper, expected.effect_size_ci_upper / expected.control)
    assert (lift.lift, lift.low, lift.high) == pytest.approx((expected.rel_effect_size, low, high))


def test_a_ratio_is_adjusted_as_by_regressing_each_users_residual_on_their_past():
    arms = samples(Design(crawler_ids=5_000))
    clicks, shown = (np.concatenate([arm.during[name] for arm in arms]) for name in ("clicks", "impressions"))
    past = np.column_stack(
        [np.concatenate([a.before[name] for a in arms]) for name in ("clicks", "impressions")]
    )
    past -= past.mean(0)
    residuals = (clicks - clicks.sum() / shown.sum() * shown) / shown.mean()
    predicted = past @ np.linalg.lstsq(past, residuals)[0]
    in_control = np.arange(len(clicks)) < len(arms[0].during["clicks"])
    control, treatment = (
        clicks[users].sum() / shown[users].sum() - predicted[users].mean()
        for users in (in_control, ~in_control)
    )
    assert estimate_lift(METRICS["ctr"], *arms).lift == pytest.approx(treatment / control - 1)


def test_a_crawler_with_a_new_id_for_each_request_hardly_widens_the_interval():
    clean, crawled = (estimate_lift(METRICS["ctr"], *samples(Design(crawler_ids=n))) for n in (0, 20_000))
    assert crawled.high - crawled.low < 1.3 * (clean.high - clean.low)


def test_cuped_narrows_the_interval_when_users_have_a_past():
    arms = samples(Design(visits_a_day=2))
    plain = estimate_lift(METRICS["ctr"], *map(without_history, arms))
    adjusted = estimate_lift(METRICS["ctr"], *arms)
    assert adjusted.high - adjusted.low < 0.6 * (plain.high - plain.low)


@pytest.mark.parametrize("arm", [0, 1])
@pytest.mark.parametrize("period", ["during", "before"])
def test_one_huge_order_makes_no_arm_a_winner(arm, period):
    arms = samples(Design())
    getattr(arms[arm], period)["gmv"][0] = 1e9
    lift = estimate_lift(METRICS["gmv"], *arms)
    assert lift is None or lift.low < 0 < lift.high


def test_a_treatment_without_any_click_is_a_clear_loss():
    lift = estimate_lift(METRICS["ctr"], *samples(Design(lift=-1)))
    assert lift.low == lift.lift == -1
    assert -1 < lift.high < -0.5


def test_a_handful_of_buyers_gives_no_interval():
    arms = samples(Design(users=400, days=3))
    assert estimate_lift(METRICS["ctr"], *arms)
    assert estimate_lift(METRICS["gmv"], *arms) is None


@pytest.mark.parametrize("seed", range(5))
def test_a_flat_commission_shows_no_change_in_roi(seed):
    arms = samples(Design(lift=0.2), seed)
    for sums in (*arms[0], *arms[1]):
        sums["revenue"] = 0.07 * sums["gmv"]
    lift = estimate_lift(METRICS["roi"], *arms)
    assert -1e-4 < lift.low < 0 < lift.high < 1e-4


def test_several_treatments_widen_each_interval():
    control, treatment = samples(Design(lift=0.1))
    alone = analysis.lifts({"control": control, "a": treatment}, ["ctr"])["a"]["ctr"]
    shared = analysis.lifts({"control": control, "a": treatment, "b": treatment}, ["ctr"])["a"]["ctr"]
    assert shared.low < alone.low < alone.high < shared.high


def test_losing_a_tenth_of_one_arm_is_a_sample_ratio_mismatch():
    assert check_sample_ratio([50_000, 45_000], [0.1, 0.1]).mismatch
    assert not check_sample_ratio([50_200, 49_800], [0.1, 0.1]).mismatch
    assert not check_sample_ratio([5_050, 94_950], [0.05, 0.95]).mismatch
    assert check_sample_ratio([3, 0], [0.05, 0.95]).p_value is None


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_arms_of_the_right_sizes_are_seldom_a_mismatch_at_any_of_many_looks(share):
    random, enrolled = np.random.default_rng(0), np.geomspace(200, 10**6, 150).astype(int)

    def ever_mismatched():
        first = random.binomial(np.diff(enrolled, prepend=0), share).cumsum()
        looks = zip(first, enrolled - first, strict=True)
        return any(check_sample_ratio(users, [share, 1 - share]).mismatch for users in looks)

    assert sum(ever_mismatched() for _ in range(200)) <= 1

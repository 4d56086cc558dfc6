import numpy as np
import pytest

from afterclick.experiments import analysis
from afterclick.experiments.activity import SUMS
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.statistics import Sample, check_sample_ratio, estimate_lift, sequential_bound
from benchmarks.experiments import Design, rates, simulate


def samples(design, seed=0):
    return list(simulate(design, seed).samples(SUMS).values())


def without_history(sample):
    return Sample(sample.during, {name: np.zeros_like(column) for name, column in sample.before.items()})


def test_daily_looks_at_equal_arms_seldom_find_a_winner():
    seen = rates(Design(users=1_500), trials=60)
    assert seen["ship"] <= 0.05
    assert seen["automatic stop"] <= 0.05


def test_a_planted_lift_is_found_and_covered():
    seen = rates(Design(lift=0.2), trials=20)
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

import numpy as np
import pytest
from scipy.special import expit

from afterclick.evaluation.diagnose.ratios import BUCKET_CENTRES, CommonRatio, RatioHistogram, Tallies


def users(random, count, *, odds=1.0, spread=1.0):
    """Users who differ in how much they see and click, and by `spread` in their odds ratios."""
    relevant, diverse = random.integers(100, 400, (2, count))
    base, pull = random.normal(-2.5, 0.6, count), random.normal(np.log(odds), np.log(spread), count)
    clicks = (
        random.binomial(relevant, expit(base + pull / 2)),
        random.binomial(diverse, expit(base - pull / 2)),
    )
    return Tallies(relevant, clicks[0], diverse, clicks[1])


def test_a_planted_ratio_and_spread_are_recovered():
    common = CommonRatio.of(users(np.random.default_rng(0), 3000, odds=2, spread=1.5))

    assert np.exp(common.log_odds) == pytest.approx(2, rel=0.05)
    assert common.spread.factor == pytest.approx(1.5, rel=0.05)
    assert common.spread.found


def test_chance_and_a_taste_that_all_share_are_not_a_spread():
    random = np.random.default_rng(0)

    p_values = [CommonRatio.of(users(random, 100, odds=3)).spread.p_value for _ in range(400)]

    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.03)


def test_a_certain_but_slight_spread_does_not_count():
    spread = CommonRatio.of(users(np.random.default_rng(0), 20_000, spread=1.1)).spread

    assert spread.p_value < 1e-6
    assert not spread.found


def test_shuffling_keeps_each_users_clicks_and_removes_the_effect():
    random = np.random.default_rng(0)
    tallies = users(random, 1000, odds=2, spread=2)

    shuffled = tallies.shuffled(random)

    assert (shuffled.clicks == tallies.clicks).all()
    assert CommonRatio.of(shuffled).log_odds == pytest.approx(0, abs=0.03)
    assert not CommonRatio.of(shuffled).spread.found


def test_ratios_that_have_no_logarithm_are_counted_apart():
    rows = [
        (100, 10, 200, 20),
        (100, 20, 100, 10),
        (100, 99, 100, 1),
        (9, 0, 9, 1),
        (9, 1, 9, 0),
        (9, 0, 9, 0),
    ]
    tallies = Tallies(*np.array(rows).T)

    histogram = RatioHistogram.of(tallies)

    assert np.repeat(BUCKET_CENTRES, histogram.users).tolist() == [0, 1, 4]
    assert (histogram.zero, histogram.infinite, histogram.undefined) == (1, 1, 1)
    assert CommonRatio.of(tallies.where(tallies.diverse_clicks == 0)) is None


def test_users_with_a_handful_of_impressions_show_no_spread_that_is_not_there():
    random = np.random.default_rng(0)
    relevant, diverse = random.integers(0, 7, (2, 20_000))
    tallies = Tallies(relevant, random.binomial(relevant, 0.15), diverse, random.binomial(diverse, 0.1))

    assert not CommonRatio.of(tallies).spread.found

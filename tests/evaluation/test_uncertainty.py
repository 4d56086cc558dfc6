import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from afterclick.evaluation.uncertainty import auc_difference, auc_estimate, mean_difference
from afterclick.metrics import auc


def shoppers(users, each):
    """Two models whose errors are shared by all of a user's impressions, as real ones are."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(users), each)
    truth = random.normal(size=len(user)) + random.normal(size=users)[user] - 2
    clicked = random.logistic(size=len(user)) < truth
    first, second = (truth + noise * random.normal(size=users)[user] for noise in (0.8, 1.2))
    return clicked, first, second, user


def test_weighted_bounds_match_a_literal_bootstrap_of_users():
    clicked, scores, _, user = shoppers(200, 20)
    rows_of, random = np.arange(len(user)).reshape(200, 20), np.random.default_rng(1)
    worth = np.exp(0.5 * scores + random.normal(size=len(user)))

    def literal(rows):
        return roc_auc_score(clicked[rows], scores[rows], sample_weight=np.where(clicked, worth, 1)[rows])

    aucs = [literal(rows_of[random.integers(200, size=200)].ravel()) for _ in range(200)]
    found = auc_estimate(clicked, scores, user, worth)
    assert found.value == pytest.approx(literal(rows_of.ravel()))
    assert [found.low, found.high] == pytest.approx(np.quantile(aucs, [0.05, 0.95]), abs=0.6 * np.std(aucs))


def test_bounds_match_a_literal_bootstrap_of_users():
    clicked, first, second, user = shoppers(200, 20)
    rows_of, random = np.arange(len(user)).reshape(200, 20), np.random.default_rng(1)
    resamples = [rows_of[random.integers(200, size=200)].ravel() for _ in range(500)]
    aucs = np.array([[auc(clicked[rows], scores[rows]) for scores in (first, second)] for rows in resamples])

    alone, paired = auc_estimate(clicked, first, user), auc_difference(clicked, first, second, user)
    assert paired.value == pytest.approx(auc(clicked, first) - auc(clicked, second))
    for estimate, literal in [(alone, aucs[:, 0]), (paired, aucs[:, 0] - aucs[:, 1])]:
        expected = np.quantile(literal, [0.05, 0.95])
        assert [estimate.low, estimate.high] == pytest.approx(expected, abs=0.3 * literal.std())


def test_resampling_impressions_instead_would_be_overconfident():
    clicked, first, second, user = shoppers(100, 100)
    by_user, by_row = (auc_difference(clicked, first, second, key) for key in (user, np.arange(len(user))))
    assert by_user.high - by_user.low > 1.5 * (by_row.high - by_row.low)


def test_a_model_does_not_differ_from_itself():
    clicked, first, _, user = shoppers(50, 10)
    assert auc_difference(clicked, first, first, user).model_dump() == {"value": 0, "low": 0, "high": 0}


def test_one_class_has_no_estimate():
    _, first, second, user = shoppers(5, 2)
    assert auc_estimate(np.zeros(10, bool), first, user) is None
    assert auc_difference(np.ones(10, bool), first, second, user) is None


def test_one_user_does_not_make_an_auc_certain():
    random = np.random.default_rng(0)
    estimate = auc_estimate(random.random(100) < 0.3, random.random(100), np.zeros(100, np.int64))
    assert estimate.high - estimate.low > 0.15


def test_the_bounds_of_a_mean_widen_when_a_users_cases_agree():
    values = np.random.default_rng(0).normal(0.1, 1, 400)
    repeated, zeros = np.repeat(values, 4), np.zeros(1600)
    by_user = mean_difference(repeated, zeros, np.repeat(np.arange(400), 4))
    assert by_user.value == pytest.approx(values.mean())
    assert by_user.high - by_user.low == pytest.approx(2 * 2.326 * values.std() / 20, rel=0.15)

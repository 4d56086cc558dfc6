import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from afterclick import metrics

# Few distinct scores and groups, so that ties are common.
impressions = st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(0, 3)), max_size=30)


def as_arrays(rows):
    clicked, scores, groups = np.array(rows, np.int64).reshape(-1, 3).T
    return clicked.astype(bool), scores / 4, groups


def auc_by_pairs(clicked, scores):
    pairs = [(p > n) + (p == n) / 2 for p in scores[clicked] for n in scores[~clicked]]
    return np.mean(pairs) if pairs else None


@given(impressions)
def test_auc_is_the_share_of_pairs_in_the_right_order(rows):
    clicked, scores, _ = as_arrays(rows)
    assert metrics.auc(clicked, scores) == pytest.approx(auc_by_pairs(clicked, scores))


@given(impressions)
def test_grouped_auc_averages_the_groups_that_have_both_classes(rows):
    clicked, scores, groups = as_arrays(rows)
    each = [auc_by_pairs(clicked[groups == group], scores[groups == group]) for group in set(groups)]
    defined = [auc for auc in each if auc is not None]
    assert metrics.grouped_auc(clicked, scores, groups) == pytest.approx(
        np.mean(defined) if defined else None
    )


@given(impressions)
def test_roc_runs_from_corner_to_corner_and_encloses_the_auc(rows):
    clicked, scores, _ = as_arrays([*rows, (True, 2, 0), (False, 2, 0)])
    false_rate, true_rate = np.array(metrics.roc_curve(clicked, scores, points=500)).T
    assert (false_rate[0], true_rate[0], false_rate[-1], true_rate[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true_rate, false_rate) == pytest.approx(metrics.auc(clicked, scores))


@pytest.fixture
def true_probabilities():
    random = np.random.default_rng(0)
    scores = random.beta(1, 9, 50_000).astype(np.float32)
    return random.random(len(scores)) < scores, scores


def test_agrees_with_scikit_learn(true_probabilities):
    clicked, scores = true_probabilities
    assert metrics.auc(clicked, scores) == pytest.approx(roc_auc_score(clicked, scores))
    assert metrics.log_loss(clicked, scores) == pytest.approx(log_loss(clicked, scores), rel=1e-5)


def test_calibration_error_sees_a_wrong_level_and_a_wrong_spread(true_probabilities):
    clicked, scores = true_probabilities
    overconfident = scores**2 * scores.mean() / (scores**2).mean()
    assert metrics.calibration_error(clicked, scores) < 0.02
    assert metrics.calibration_error(clicked, scores / 2) == pytest.approx(0.5, abs=0.05)
    assert metrics.calibration_error(clicked, overconfident.clip(max=1)) > 0.25


def test_a_small_test_set_is_not_taken_for_miscalibration(true_probabilities):
    samples = zip(*(np.split(column, 100) for column in true_probabilities), strict=True)
    assert np.mean([metrics.calibration_error(*sample) > 0.25 for sample in samples]) < 0.05


def test_relative_improvement_matches_the_duin_paper():
    assert metrics.relative_improvement(0.7637, 0.7782) == pytest.approx(-0.0521, abs=1e-4)
    assert metrics.relative_improvement(0.7, 0.5) is None


def test_a_sigmoid_can_be_divided_by():
    low, middle, high = metrics.sigmoid(np.array([-1000, 0, 1000], np.float32))
    assert 0 < low < 1e-30
    assert (middle, high) == (0.5, 1)

import numpy as np
import pytest
from scipy.special import expit

from afterclick.objective.logistic import fit_logistic


def test_it_finds_the_weights_and_effects_that_are_there_and_no_others():
    random = np.random.default_rng(0)
    features = random.normal(1, size=(20_000, 30)).astype(np.float32)
    real, idle, effects = *random.integers(100, size=(2, 20_000)), random.normal(0, 0.7, 100)
    chances = expit(-2 - 0.5 * features[:, 0] + 0.3 * features[:, 1] + effects[real])

    found = fit_logistic(features, random.random(20_000) < chances, [real, idle], trusted=1)

    assert found.weights[:2] == pytest.approx([-0.5, 0.3], abs=0.06)
    assert found.intercept == pytest.approx(-2 + effects.mean(), abs=0.15)
    assert np.square(found.weights[2:]).sum() < 0.004  # unregularised, it would be about 0.015
    assert np.corrcoef(found.effects[0], effects)[0, 1] > 0.9
    assert found.effects[1].std() < 0.05


def test_one_purchase_among_many_clicks_gives_small_chances():
    features = np.random.default_rng(0).normal(size=(2000, 30)).astype(np.float32)

    found = fit_logistic(features, np.arange(2000) == 0, [np.arange(2000) % 50], trusted=1)

    chances = expit(found.intercept + features @ found.weights + np.tile(found.effects[0], 40))
    assert chances.sum() == pytest.approx(1, abs=0.1)
    assert chances.max() < 0.5

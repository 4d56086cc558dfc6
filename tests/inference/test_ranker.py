from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterclick.inference.bundle import load_bundle
from afterclick.inference.ranker import chunks
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from tests.support.datasets import champion_of


@pytest.fixture(scope="module")
def features(trained_shop):
    """Lists of many lengths, and too many for one forward pass."""
    whole = trained_shop.dataset.shards("train")[0].features()
    return whole.keep_candidates(np.random.default_rng(0).random(len(whole.items)) < 0.6)


@pytest.fixture(scope="module")
def ranker(trained_shop):
    return load_bundle(champion_of(trained_shop)).ranker


def test_a_request_scores_the_same_alone_as_among_others(trained_shop, ranker, features):
    scorer = ranker.bind(trained_shop.dataset.catalogue())
    together = scorer.score(features)
    assert ranker.exported, "a lone request should take the other path"
    assert together.click.dtype == np.float32
    for request in range(0, features.requests, 97):
        alone = scorer.score(features.take([request]))
        own = slice(*features.offsets[request : request + 2])
        assert alone.click == pytest.approx(together.click[own], abs=1e-5)
        assert alone.intensity == pytest.approx(together.intensity[request], abs=1e-5)


def test_a_candidate_scores_the_same_alone_as_in_a_list(trained_shop, ranker, features):
    scorer, request = ranker.bind(trained_shop.dataset.catalogue()), features.take([features.requests - 1])
    alone = [scorer.score(request.keep_candidates(only)).click[0] for only in np.eye(len(request.items)) > 0]
    assert alone == pytest.approx(scorer.score(request).click, abs=1e-5)


def test_a_model_that_is_not_calibrated_orders_by_odds_which_do_not_saturate(trained_shop, ranker, features):
    catalogue = trained_shop.dataset.catalogue()
    plain = replace(ranker, offset=0).bind(catalogue).score(features)
    saturated = replace(ranker, offset=9, calibrated=False).bind(catalogue).score(features)

    assert (plain.expected == plain.click).all() and np.median(saturated.click) > 0.95
    assert saturated.expected == pytest.approx(plain.click / (1 - plain.click), rel=1e-3)


def test_the_offset_scales_click_odds_and_keeps_purchases_per_click(trained_shop, ranker, features):
    network = build_model(ModelConfig(name="mmoe"), ranker.encoder.sizes).eval()
    plain, shifted = (
        replace(ranker, network=network, onnx=None, offset=offset)
        .bind(trained_shop.dataset.catalogue())
        .score(features)
        for offset in (0, np.log(0.1))
    )
    odds = [scores.click / (1 - scores.click) for scores in (plain, shifted)]
    np.testing.assert_allclose(odds[1], odds[0] * 0.1, rtol=1e-4)
    np.testing.assert_allclose(shifted.purchase / shifted.click, plain.purchase / plain.click, rtol=1e-4)


def test_a_purchase_score_stays_a_probability(trained_shop, ranker, features):
    network = build_model(ModelConfig(name="mmoe"), ranker.encoder.sizes).eval()
    for tower, logit in zip(network.head.towers, (-5, 5), strict=True):
        tower[-1].bias.data.fill_(logit)
    scorer = replace(ranker, network=network, onnx=None, offset=2).bind(trained_shop.dataset.catalogue())
    assert scorer.score(features).purchase.max() == 1


@given(st.lists(st.integers(1, 60), max_size=50))
def test_chunks_hold_every_request_within_their_slots(lengths):
    lengths, requests = np.array(lengths, int), np.arange(len(lengths))
    found = list(chunks(requests, lengths, slots=40))
    assert [request for chunk in found for request in chunk] == list(requests)
    assert all(len(chunk) == 1 or len(chunk) * lengths[chunk].max() <= 40 for chunk in found)

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from afterclick.errors import InputError
from afterclick.features.encoding.encoder import Encoder
from afterclick.metrics import auc
from afterclick.models.config import ModelConfig
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.fit import fit
from afterclick.training.lists.stored import RankerData
from afterclick.training.loop import train
from afterclick.training.validation import fit_offset
from tests.support.datasets import relabelled

DIN = ModelConfig(name="din")
QUICK = TrainConfig(
    checks_per_epoch=3, epochs=1, batch_size=128, gpu=False
)  # some 120 steps, and so three checks


@pytest.fixture(scope="module")
def dataset(trained_shop):
    return trained_shop.dataset


def trained(dataset, config=QUICK, model=DIN, **options):
    data = RankerData(dataset, dataset, dataset.location)  # with no retrieval
    return train(data, Encoder.fit(dataset, min_count=config.min_count), model, config, **options)


def scored(ranker, dataset, split):
    (shard,) = dataset.shards(split)
    return shard.features().clicked, ranker.bind(dataset.catalogue()).score(shard.features()).click


@pytest.fixture(scope="module")
def unbroken(dataset):
    return trained(dataset)


def test_learns(dataset, unbroken):
    assert auc(*scored(unbroken[0], dataset, "test")) > 0.6


def test_a_killed_run_resumes_to_the_very_model_of_an_unbroken_one(dataset, unbroken, tmp_path):
    checkpoint, steps = Location(str(tmp_path / "checkpoint")), []

    def die(what, done, total):
        if done == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(dataset, checkpoint_at=checkpoint, progress=die)
    ranker, curve = trained(
        dataset, checkpoint_at=checkpoint, progress=lambda _, done, __: steps.append(done)
    )

    assert steps[0] == 51
    torch.testing.assert_close(ranker.network.state_dict(), unbroken[0].network.state_dict(), atol=0, rtol=0)
    assert ranker.offset == unbroken[0].offset
    assert [point["validation_auc"] for point in curve] == [point["validation_auc"] for point in unbroken[1]]

    other_seed, _ = trained(dataset, replace(QUICK, seed=1), checkpoint_at=checkpoint)
    assert not np.allclose(scored(other_seed, dataset, "test")[1], scored(ranker, dataset, "test")[1])


def test_stops_early_and_keeps_the_best_weights(dataset, tmp_path):
    def contrary(split, features):  # the more it learns, the worse it validates
        return features.same_attribute ^ (split == "validation")

    dataset = relabelled(dataset, tmp_path / "data", contrary)
    ranker, curve = trained(dataset, replace(QUICK, epochs=50, patience=2))
    aucs = [point["validation_auc"] for point in curve]
    assert len(aucs) == np.argmax(aucs) + 3 < 20
    assert auc(*scored(ranker, dataset, "validation")) == pytest.approx(max(aucs), abs=1e-3)


def test_down_sampled_training_stays_calibrated(dataset):
    ranker, _ = trained(dataset, replace(QUICK, epochs=3, negative_rate=0.2))
    clicked, scores = scored(ranker, dataset, "test")
    assert ranker.offset == pytest.approx(math.log(0.2), abs=0.3)
    assert scores.mean() == pytest.approx(clicked.mean(), rel=0.2)


def test_with_nothing_to_validate_on_the_offset_undoes_down_sampling_exactly(dataset):
    unvalidated = replace(dataset, all_shards=tuple(dataset.shards("train")))
    ranker, _ = trained(unvalidated, replace(QUICK, negative_rate=0.2))
    assert ranker.offset == math.log(0.2)


def test_the_offset_follows_the_data_as_far_as_there_is_any():
    clicked = np.arange(100_000) % 10 == 0
    assert fit_offset(clicked, np.zeros(len(clicked)), 0) == pytest.approx(math.log(1 / 9), abs=0.01)
    assert fit_offset(clicked[:0], np.zeros(0), -1.5) == -1.5


def test_a_validation_part_without_clicks_keeps_the_last_weights(dataset, tmp_path):
    dataset = relabelled(dataset, tmp_path / "data", lambda split, f: f.clicked & (split != "validation"))
    info = fit(dataset, DIN, QUICK).info
    assert info.metrics == {"validation_auc": None}
    assert info.curve[-1]["epoch"] == 1


def test_divergence_names_the_setting(dataset):
    with pytest.raises(InputError, match=r"train\.learning_rate"):
        trained(dataset, replace(QUICK, learning_rate=1e30))


def test_nothing_to_train_on(dataset):
    with pytest.raises(InputError, match="no impressions to train on"):
        fit(replace(dataset, all_shards=tuple(dataset.shards("test"))), DIN, QUICK)


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"negative_rate": 0}, {"learning_rate": math.nan}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(InputError, match=f"train.{next(iter(setting))}"):
        TrainConfig(**setting)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_insisting_on_a_gpu_that_is_not_there(dataset):
    with pytest.raises(InputError, match=r"train\.gpu is true"):
        fit(dataset, DIN, replace(QUICK, gpu=True))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs 1 GPU(s)")
def test_a_gpu_learns_as_well_and_gives_a_model_for_the_cpu(dataset, unbroken):
    ranker = fit(dataset, DIN, replace(QUICK, gpu=True)).ranker
    on_cpu = auc(*scored(unbroken[0], dataset, "test"))
    assert auc(*scored(ranker, dataset, "test")) == pytest.approx(on_cpu, abs=0.02)

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from afterclick.training.config import TrainConfig
from afterclick.training.process_group import ProcessGroup
from afterclick.training.schedule import Schedule, _joined_if_cheaper
from tests.support.datasets import in_uneven_shards

CONFIG = TrainConfig(epochs=1, batch_size=200)


@pytest.fixture(scope="module")
def shards(trained_shop, tmp_path_factory):
    return in_uneven_shards(trained_shop.dataset, tmp_path_factory.mktemp("uneven") / "data").shards("train")


def impressions(passes):
    return [
        row
        for f in passes
        for row in zip(np.repeat(f.time, np.diff(f.offsets)).tolist(), f.items.tolist(), strict=True)
    ]


@pytest.mark.parametrize("workers", [1, 2, 7, 100])
def test_workers_take_equally_many_steps_and_see_every_impression_once(shards, workers):
    steps = [
        list(Schedule(shards, CONFIG, 0.1, ProcessGroup(rank, workers)).steps()) for rank in range(workers)
    ]
    assert {len(own) for own in steps} == {
        Schedule(shards, CONFIG, 0.1, ProcessGroup(0, workers)).total_steps
    }
    seen = impressions(features for own in steps for passes in own for features in passes)
    assert Counter(seen) == Counter(impressions(shard.features() for shard in shards))


def test_epochs_differ_and_resume_anywhere(shards):
    schedule = Schedule(shards, replace(CONFIG, epochs=2), 0.1)
    whole, epoch = list(map(impressions, schedule.steps())), schedule.steps_per_epoch
    assert whole[:epoch] != whole[epoch:]
    for done in (3, epoch, epoch + 5, 2 * epoch):
        assert list(map(impressions, schedule.steps(done))) == whole[done:]


def test_steps_are_near_the_batch_size_with_little_padding(shards, monkeypatch):
    monkeypatch.setattr("afterclick.training.schedule._PASS_COST", 0)  # steps this small would all be joined
    steps = list(Schedule(shards, CONFIG, 0.1).steps())
    sizes = [sum(len(features.items) for features in step) for step in steps]
    padded = [features.requests * np.diff(features.offsets).max() for step in steps for features in step]
    assert np.median(sizes) == pytest.approx(CONFIG.batch_size, rel=0.1)
    assert sum(padded) < 1.15 * sum(sizes)


def test_halves_share_a_pass_unless_their_shapes_differ_much():
    halves, even, uneven = [np.arange(100), np.arange(100, 200)], np.full(200, 5), np.repeat([1, 20], 100)
    assert [list(part) for part in _joined_if_cheaper(halves, even, even)] == [list(range(200))]
    assert _joined_if_cheaper(halves, uneven, even) is halves
    assert _joined_if_cheaper(halves, even, uneven) is halves


def test_a_step_mixes_small_requests_with_large_ones(shards):
    shapes = np.concatenate([shard.features().shapes for shard in shards])
    low, high = np.quantile(shapes, [0.3, 0.7])
    steps = [np.concatenate([f.shapes for f in step]) for step in Schedule(shards, CONFIG, 0.1).steps()]
    assert np.mean([step.min() <= high and step.max() >= low for step in steps]) > 0.95


def test_down_sampling_keeps_every_click(shards):
    everything = np.concatenate([shard.features().clicked for shard in shards])
    steps = Schedule(shards, replace(CONFIG, negative_rate=0.2), everything.mean()).steps()
    kept = np.concatenate([features.clicked for passes in steps for features in passes])
    assert kept.sum() == everything.sum()
    assert (~kept).sum() / (~everything).sum() == pytest.approx(0.2, abs=0.02)

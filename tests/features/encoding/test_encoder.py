from dataclasses import replace

import numpy as np
import pytest
import torch

from afterclick.errors import AfterclickError
from afterclick.features.encoding.encoder import Encoder
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.models.inputs import PADDING, UNKNOWN
from tests.support.logs import SPEC, START, build, random_events


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return build(tmp_path_factory.mktemp("encoder"), random_events(7))


def scaled(training, values):
    """As ranks from 0 to 1."""
    scaler = Scaler.fit(np.array(training, np.float32)[:, None], ("x",))
    return (scaler(np.array(values, np.float32)[:, None], ("x",))[:, 0] / 12**0.5 + 0.5).round(6).tolist()


def test_counts_are_scaled_by_rank_and_clamped():
    assert scaled([0, 1, 10, 1000, 10**6], [-5, 0, 1, 10, 10**9]) == [0, 0, 0.25, 0.5, 1]


def test_a_missing_value_lies_apart_from_all_present_ones():
    assert scaled([1, 2, np.nan], [1, 50, np.nan]) == pytest.approx([0, 0.85, 1])


def test_a_count_that_never_varied_in_training_stays_silent():
    assert scaled([0, 0], [0, 7, np.nan]) == scaled([np.nan], [0, 7, np.nan]) == [0, 0, 0]


def test_a_count_that_is_nearly_always_zero_keeps_its_tail():
    low, middle, high = scaled([0] * 10_000 + list(range(1, 101)), [10, 50, 90])
    assert high - middle > 0.1 < middle - low


@pytest.mark.parametrize(("first", "step"), [(2016, 1), (52.5, 0.001), (1.7e9, 3600)])
def test_a_teams_numbers_stay_apart_however_far_from_zero(first, step):
    values = np.array([[np.nan, 0], *([first + n * step, n] for n in range(8))], np.float32)
    scaler = Scaler.fit(values, ("view:x", "count"))
    ranks = scaler(values[:, ::-1].copy(), ("count", "view:x"))[:, 0] / 12**0.5 + 0.5
    assert ranks == pytest.approx([1, *np.linspace(0, 0.85, 8)], abs=1e-6)


def test_unknown_ids_differ_from_padding(dataset):
    catalogue = dataset.catalogue()
    options = {"user_id": "new", "now": START, "trigger_id": None, "context": {"scenario": "new"}}
    features = request_features(
        SPEC, catalogue, dataset.aggregates(), History(), candidates=["new", "i11", "i0"], **options
    )
    bound = Encoder.fit(dataset, min_count=1).bind(catalogue)
    batch = bound.batch(features)
    new, uncategorised, known = batch.candidates[0]
    assert (batch.user == UNKNOWN).all() and (new == UNKNOWN).all() and (known > UNKNOWN).all()
    assert uncategorised[0] > UNKNOWN == uncategorised[1]
    assert (batch.trigger == PADDING).all() and batch.history.tolist() == [[[PADDING] * 3]]
    assert bound.knows[features.items].tolist() == [False, True, True]


def test_an_item_of_the_catalogue_that_was_never_learnt_counts_as_unknown(dataset):
    catalogue = dataset.catalogue().including(["added"])
    options = {"user_id": "u0", "now": START, "trigger_id": None, "context": {}}
    features = request_features(
        SPEC, catalogue, dataset.aggregates(), History(), candidates=["added", "i0"], **options
    )
    assert Encoder.fit(dataset, min_count=1).bind(catalogue).knows[features.items].tolist() == [False, True]


def test_rare_ids_share_the_unknown_index(dataset):
    assert Encoder.fit(dataset, min_count=1).sizes.item_fields == (14, 5, 6)
    assert Encoder.fit(dataset, min_count=10**6).sizes.item_fields == (2, 5)


def test_the_encoder_learns_from_the_training_part_alone(dataset):
    later = [replace(shard, split=split) for shard in dataset.all_shards for split in ("validation", "test")]
    longer = replace(dataset, all_shards=(*dataset.all_shards, *later))
    assert Encoder.fit(longer, min_count=20).to_bytes() == Encoder.fit(dataset, min_count=20).to_bytes()


def test_a_request_encodes_the_same_alone_in_a_batch_and_after_saving(dataset):
    encoder, catalogue, features = (
        Encoder.fit(dataset, min_count=1),
        dataset.catalogue(),
        dataset.all_shards[0].features(),
    )
    together = encoder.bind(catalogue).batch(features)
    reloaded = Encoder.from_bytes(encoder.to_bytes()).bind(catalogue)
    assert together.candidate_mask.sum(1).tolist() == np.diff(features.offsets).tolist()
    for request in range(0, features.requests, 7):
        alone = reloaded.batch(features.take([request]))
        width, length = alone.relations.shape[1:]
        assert torch.equal(alone.user[0], together.user[request])
        assert torch.equal(alone.history[0], together.history[request, -length:])
        assert torch.equal(alone.relations[0], together.relations[request, :width, -length:])
        for name in ("candidates", "counts", "clicked"):
            assert torch.equal(getattr(alone, name)[0], getattr(together, name)[request, :width])


def test_dropping_candidates_drops_the_requests_left_empty(dataset):
    features = dataset.all_shards[0].features()
    kept = features.keep_candidates(features.clicked)
    answered = np.add.reduceat(features.clicked, features.offsets[:-1], dtype=int)
    assert np.diff(kept.offsets).tolist() == answered[answered > 0].tolist()
    assert kept.time.tolist() == features.time[answered > 0].tolist()
    assert kept.items.tolist() == features.items[features.clicked].tolist()


def with_column(features, name):
    """As a later release would compute them: with one more column, and in another order."""
    dense = np.column_stack([np.arange(len(features.items), dtype=np.float32), features.dense[:, ::-1]])
    return replace(features, dense=dense, columns=(name, *features.columns[::-1]))


@pytest.mark.parametrize("added", ["weekday", "price@2"])
def test_a_stored_encoder_gives_the_same_inputs_after_a_feature_is_added(dataset, added):
    bound = Encoder.from_bytes(Encoder.fit(dataset, min_count=1).to_bytes()).bind(dataset.catalogue())
    features = dataset.all_shards[0].features()
    assert torch.equal(bound.batch(with_column(features, added)).counts, bound.batch(features).counts)


def test_a_new_model_reads_only_the_newest_version_of_a_feature(dataset):
    features = with_column(dataset.all_shards[0].features(), "price@2")
    assert set(Scaler.fit(features.dense, features.columns).boundaries) == set(features.columns) - {"price"}


def test_a_feature_that_the_data_lacks_is_named(dataset):
    features = dataset.all_shards[0].features()
    later = with_column(features, "weekday")
    with pytest.raises(AfterclickError, match="weekday"):
        Scaler.fit(later.dense, later.columns)(features.dense, features.columns)

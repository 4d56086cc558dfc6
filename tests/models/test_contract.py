"""What every model promises, whatever its mechanism."""

import json
from dataclasses import asdict, replace

import pytest
import safetensors.torch
import torch
from torch import Tensor
from torch.testing import assert_close

from afterclick.models.base import RankingModel
from afterclick.models.batch import Batch
from afterclick.models.config import MODELS, TRIGGER_MODELS, ModelConfig
from afterclick.models.inputs import UNKNOWN
from afterclick.models.registry import build_model
from tests.support.batches import SIZES, random_batch, take_candidates, take_requests, without_padding
from tests.support.networks import lively_model

LABELS = [
    *MODELS,
    *(f"{name}+trigger+dpsa" for name in MODELS),
    *(f"duin{ablation}" for ablation in ("-eiem", "-liem", "-iumm", "-ssl", "+sii")),
    "din+phase1",
    "mmoe+phase2",
    "duin+dpsa-counts+paper",
]


@pytest.fixture(scope="module", params=LABELS)
def label(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def model(label: str) -> RankingModel:
    return lively_model(label)


@pytest.fixture
def batch() -> Batch:
    torch.manual_seed(0)
    return random_batch()


@torch.no_grad()
def scores(model: RankingModel, batch: Batch) -> Tensor:
    """R×N×tasks."""
    prediction = model(batch)
    return torch.stack([each for each in (prediction.click, prediction.purchase) if each is not None], -1)


def assert_same(actual: Tensor, expected: Tensor) -> None:
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_padding_and_other_requests_change_nothing(model, batch):
    together = scores(model, batch)
    for row, shown in enumerate(batch.candidate_mask):
        alone = without_padding(take_requests(batch, slice(row, row + 1)))
        assert_same(scores(model, alone)[0], together[row, shown])


def test_a_candidate_scores_the_same_alone_and_in_any_order(model, batch):
    together = scores(model, batch)
    for columns in (torch.tensor([2, 0, 3, 1]), torch.tensor([1])):
        assert_same(scores(model, take_candidates(batch, columns)), together[:, columns])


def test_labels_do_not_reach_the_scores(model, batch):
    flipped = replace(batch, clicked=1 - batch.clicked, purchased=1 - batch.purchased)
    assert torch.equal(scores(model, flipped), scores(model, batch))


def test_empty_and_unknown_inputs_give_finite_scores_and_gradients(model, batch):
    empty = ("trigger", "history", "history_triggers", "history_ages", "carts", "purchases", "relations")
    stranger = replace(
        batch,
        **{name: torch.zeros_like(getattr(batch, name)) for name in empty},
        user=torch.full_like(batch.user, UNKNOWN),
        candidates=torch.full_like(batch.candidates, UNKNOWN),
    )
    for requests in (stranger, without_padding(take_requests(stranger, slice(1)))):
        assert scores(model.eval(), requests).isfinite().all()
        loss = model.train()(requests).loss(requests)
        loss.backward()
        assert loss.isfinite()
        assert all(each.grad.to_dense().isfinite().all() for each in model.parameters())


def test_padded_candidates_add_nothing_to_the_loss(model, batch):
    padding = ~batch.candidate_mask
    mislabelled = replace(batch, clicked=batch.clicked + padding, purchased=batch.purchased + padding)
    losses = []
    for each in (batch, mislabelled):
        torch.manual_seed(0)
        losses.append(model.train()(each).loss(each))
    assert_close(*losses)


def test_every_weight_is_trained_and_id_tables_sparsely(model, batch):
    model.train()(batch).loss(batch).backward()
    assert [name for name, each in model.named_parameters() if each.grad is None] == []
    assert model.items.fields.table.weight.grad.is_sparse
    assert model.users.table.weight.grad.is_sparse


def test_a_training_step_never_reads_a_value_on_the_host(model, batch):
    # Meta tensors have no values, so whatever would make a GPU wait for the host fails on them.
    meta = torch.device("meta")
    assert model.to(meta).train()(batch.to(meta)).loss(batch.to(meta)).shape == ()


def test_it_trains_in_mixed_precision(model, batch):
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.train()(batch).loss(batch)
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.isfinite()


def test_a_saved_model_reloads_to_the_same_scores(model, batch):
    config, weights = json.dumps(asdict(model.config)), safetensors.torch.save(model.state_dict())
    reloaded = build_model(ModelConfig(**json.loads(config)), SIZES)
    reloaded.load_state_dict(safetensors.torch.load(weights))
    assert_same(scores(reloaded.eval(), batch), scores(model, batch))


def test_the_trigger_matters_only_to_models_that_read_it(model, batch):
    config = model.config
    reads = config.name in TRIGGER_MODELS or config.trigger or config.dpsa in (True, "phase2")
    swapped = replace(batch, trigger=batch.trigger.roll(1, 0))
    assert torch.equal(scores(model, swapped), scores(model, batch)) != reads


@pytest.mark.parametrize("field", ["counts", "request_counts"])
def test_counts_matter_unless_switched_off(model, batch, field):
    changed = replace(batch, **{field: 1 - getattr(batch, field)})
    assert torch.equal(scores(model, changed), scores(model, batch)) != model.config.counts


def test_purchases_and_intensity_come_from_the_models_that_have_them(model, batch):
    prediction, config = model(batch), model.config
    assert (prediction.purchase is not None) == (config.name in ("dmt", "mmoe"))
    assert (prediction.intensity is not None) == (config.name in TRIGGER_MODELS and config.iumm)
    if prediction.intensity is not None:
        assert torch.equal(prediction.intensity > 0, batch.has_trigger)
        assert (prediction.intensity <= 1).all()

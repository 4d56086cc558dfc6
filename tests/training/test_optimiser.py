import copy

import pytest
import torch
from torch import nn

from afterclick.training.config import TrainConfig
from afterclick.training.optimiser import Optimiser

CONFIG = TrainConfig(learning_rate=0.01, embedding_learning_rate=0.05, weight_decay=0.5, embedding_damping=0)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(40, 4, sparse=True), nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1))


def test_takes_the_steps_of_pytorchs_own_optimisers(network):
    twin = copy.deepcopy(network)
    ours = Optimiser(network, CONFIG)
    theirs = [
        torch.optim.SparseAdam([twin[0].weight], lr=0.05, eps=1e-12),
        torch.optim.AdamW([twin[1].weight, twin[3].weight], lr=0.01, weight_decay=0.5),
        torch.optim.Adam([twin[1].bias, twin[3].bias], lr=0.01),
    ]
    for step in range(1, 9):
        rows = torch.randint(40, (25,))  # with repeats, and with rows that a step leaves out
        for model in (network, twin):
            (model(rows) - 1).square().sum().backward()
        ours.step(step)
        for optimiser in theirs:
            optimiser.step()
            optimiser.zero_grad()
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), atol=1e-4, rtol=0)


def test_a_step_without_gradients_leaves_the_tables_alone(network):
    before = network[0].weight.clone()
    Optimiser(network, CONFIG).step(1)
    assert torch.equal(network[0].weight, before)


@pytest.mark.parametrize("shape", [(64, 100), (100, 64)])
def test_wide_matrices_take_the_steps_of_pytorchs_muon(shape):
    torch.manual_seed(0)
    layer = nn.Linear(*shape, bias=False)
    twin, start = copy.deepcopy(layer), layer.weight.detach().clone()
    ours = Optimiser(layer, CONFIG)
    theirs = torch.optim.Muon([twin.weight], 0.01, 0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for step in range(1, 4):
        layer.weight.grad = torch.randn_like(start)
        twin.weight.grad = layer.weight.grad.clone()
        ours.step(step)
        theirs.step()
    assert (layer.weight - twin.weight).norm() < 0.03 * (twin.weight - start).norm()  # theirs is in bfloat16


def test_an_id_with_little_evidence_moves_little(network):
    before, config = network[0].weight.clone(), TrainConfig()
    gradient = torch.tensor([[0.01] * 4, [10.0] * 4]) / config.batch_size
    network[0].weight.grad = torch.sparse_coo_tensor([[0, 1]], gradient, before.shape, check_invariants=True)
    Optimiser(network, config).step(1)
    rare, common = (before - network[0].weight)[:2, 0].tolist()
    assert 0 < rare < 0.1 * common and common == pytest.approx(config.embedding_learning_rate, rel=0.02)

import copy

import pytest
import torch
from torch import nn

from afterclick.training.config import TrainConfig
from afterclick.training.optimiser import Optimiser

CONFIG = TrainConfig(learning_rate=0.01, embedding_learning_rate=0.05, weight_decay=0.5)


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

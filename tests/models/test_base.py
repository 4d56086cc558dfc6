import math

import pytest
import torch

from afterclick.models.base import Prediction
from tests.support.batches import random_batch


def test_the_loss_averages_both_tasks_over_real_candidates_and_adds_the_auxiliary_loss():
    batch = random_batch(requests=2, candidates=2)
    assert batch.candidate_mask.tolist() == [[True, True], [True, False]]
    batch.clicked[:] = torch.tensor([[1, 1], [0, 0]])
    batch.purchased[:] = torch.tensor([[1, 0], [0, 0]])
    click, purchase = torch.full((2, 2), 0.8).logit(), torch.full((2, 2), 0.1).logit()
    loss = Prediction(click=click, purchase=purchase, auxiliary_loss=5.0).loss(batch)
    assert loss.item() == pytest.approx(-math.log(0.8 * 0.8 * 0.2 * 0.1 * 0.9 * 0.9) / 3 + 5)

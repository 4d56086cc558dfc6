import math

import pytest
import torch

from afterclick.models.losses.listwise import list_losses


def literal(logits, wanted, weights):
    """The cross-entropy of a list in which each candidate is written out as often as its weight says."""
    copies = [
        (z, y) for z, y, weight in zip(logits, wanted, weights, strict=True) for _ in range(int(weight))
    ]
    total = sum(math.exp(z) for z, _ in copies)
    losses = [-math.log(math.exp(z) / total) for z, y in copies if y]
    return sum(losses) / len(losses), math.log(total)


@pytest.mark.parametrize(("lists", "slots"), [(1, 1), (1, 6), (7, 12)])
def test_a_candidate_counts_as_often_as_its_weight_and_padding_not_at_all(lists, slots):
    torch.manual_seed(0)
    is_real = torch.arange(slots) < torch.randint(1, slots + 1, (lists, 1))
    logits, weights = 3 * torch.randn(lists, slots), (torch.randint(1, 5, (lists, slots)) * is_real).float()
    wanted = ((torch.rand(lists, slots) < 0.3) & is_real).float()
    wanted[:, 0] = 1

    expected = [literal(*row) for row in zip(logits.tolist(), wanted.tolist(), weights.tolist(), strict=True)]

    torch.testing.assert_close(torch.stack(list_losses(logits, wanted, weights), 1), torch.tensor(expected))


def test_a_request_of_impressions_has_no_loss_and_no_gradient():
    logits = torch.tensor([[1.0, -2.0], [0.5, 0.0]], requires_grad=True)
    wanted, weights = torch.tensor([[1.0, 0.0], [1.0, 0.0]]), torch.tensor([[0.0, 0.0], [1.0, 3.0]])

    losses, log_totals = list_losses(logits, wanted, weights)
    (losses + log_totals).sum().backward()

    assert losses[0] == log_totals[0] == 0 < losses[1]
    assert not logits.grad[0].any() and logits.grad[1].all()


def test_extreme_logits_give_a_finite_loss():
    losses, _ = list_losses(torch.tensor([[-500.0, 500.0]]), torch.tensor([[1.0, 0.0]]), torch.ones(1, 2))
    assert losses.item() == pytest.approx(1000)

import pytest
import torch
from torch import cosine_similarity
from torch.testing import assert_close

from afterclick.models.losses.contrastive import GROUP, contrastive_loss


def equation_5(views, temperature):
    losses = []
    for request, pair in enumerate(views):
        negatives = [view for other, others in enumerate(views) if other != request for view in others]
        for anchor, positive in (pair, pair.flip(0)):
            terms = [
                (cosine_similarity(anchor, each, 0) / temperature).exp() for each in (positive, *negatives)
            ]
            losses.append(-(terms[0] / sum(terms)).log())
    return torch.stack(losses).mean()


@pytest.mark.parametrize("requests", [1, 2, 7])
@pytest.mark.parametrize("temperature", [0.1, 1.0])
def test_it_follows_equation_5_over_the_requests_with_a_trigger(requests, temperature):
    torch.manual_seed(0)
    views, present = torch.randn(9, 2, 5), torch.randperm(9) < requests
    assert_close(contrastive_loss(views, present, temperature), equation_5(views[present], temperature))


@pytest.mark.parametrize("requests", [0, 1])
def test_it_is_zero_without_negatives(requests):
    assert contrastive_loss(torch.randn(3, 2, 5), torch.arange(3) < requests, 0.1) == 0


def test_a_large_batch_is_cut_into_groups_of_the_papers_size():
    views, present = torch.randn(GROUP, 2, 5), torch.ones(GROUP, dtype=torch.bool)
    tripled = contrastive_loss(views.repeat(3, 1, 1), present.repeat(3), 0.1)
    assert_close(tripled, contrastive_loss(views, present, 0.1))

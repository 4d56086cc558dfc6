import torch
from torch.testing import assert_close

from afterclick.models.losses.next_click import next_click_loss, sample_negatives
from tests.support.batches import random_batch
from tests.support.networks import lively_model


def test_each_state_tells_the_next_click_from_a_negative():
    mask = random_batch().history_mask
    states, clicks, negatives = torch.randn(3, *mask.shape, 4, dtype=torch.float64)
    losses = []
    for row, slot in mask[:, :-1].nonzero().tolist():
        positive, negative = (
            (states[row, slot] @ each[row, slot + 1]).sigmoid() for each in (clicks, negatives)
        )
        losses.append(-positive.log() - (1 - negative).log())
    assert_close(next_click_loss(states, clicks, negatives, mask), torch.stack(losses).mean())


def test_negatives_are_real_candidates():
    model, batch = lively_model("dien"), random_batch()
    x = model.embed(batch)
    drawn = {tuple(each) for each in sample_negatives(x).flatten(0, 1).tolist()}
    assert drawn <= {tuple(each) for each in x.candidates[batch.candidate_mask].tolist()}
    assert len(drawn) > len(batch.candidates)

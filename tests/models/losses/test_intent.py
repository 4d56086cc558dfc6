import pytest
import torch
from torch.nn.functional import logsigmoid
from torch.testing import assert_close

from afterclick.models.inputs import ATTRIBUTE, PADDING, UNKNOWN
from afterclick.models.losses.intent import intent_loss
from tests.support.batches import random_batch


@pytest.mark.parametrize(
    ("trigger", "shown", "clicked", "label"),
    [
        (2, [3, 2], [0, 1], True),
        (2, [3, 2], [1, 0], False),
        (2, [2, 2], [0, 0], False),
        (UNKNOWN, [UNKNOWN, 2], [1, 1], False),
        (PADDING, [3, 2], [1, 1], False),
    ],
)
def test_the_label_is_a_click_that_shares_the_triggers_attribute(trigger, shown, clicked, label):
    batch, logit = random_batch(requests=1, candidates=2), torch.tensor([1.5])
    batch.trigger[0, ATTRIBUTE] = trigger
    batch.candidates[0, :, ATTRIBUTE] = torch.tensor(shown)
    batch.clicked[0] = torch.tensor(clicked)
    assert_close(intent_loss(logit, batch), -logsigmoid(logit if label else -logit)[0])

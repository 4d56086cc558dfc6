import pytest
import torch
from torch.testing import assert_close

from afterclick.models.layers.attention import Attention
from tests.support import literal


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("heads", [1, 4])
def test_a_gate_scales_each_clicks_key_and_value(heads, training):
    torch.manual_seed(0)
    layer = Attention(8, heads).train(training)
    queries, clicks, gate = torch.randn(4, 2, 8), torch.randn(4, 3, 8), torch.rand(4, 2, 3)
    mask = torch.arange(3) >= torch.arange(4)[:, None]
    pooled = layer(queries, clicks, mask.unsqueeze(1), gate)
    for row, column in torch.cartesian_prod(torch.arange(4), torch.arange(2)):
        gated = (gate[row, column, :, None] * clicks[row])[mask[row]]
        assert_close(pooled[row, column], literal.attention(layer, queries[row, column], list(gated)))

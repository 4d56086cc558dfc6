import torch
from torch.testing import assert_close

from afterclick.models.layers.mlp import PReLU


def test_prelu_is_pytorchs_in_training_and_after():
    values = torch.randn(50, requires_grad=True)
    results = []
    for layer in (torch.nn.PReLU(), PReLU().train(), PReLU().eval()):
        output = layer(values)
        results.append((output, *torch.autograd.grad(output.square().sum(), (values, layer.weight))))
    assert_close(results[1], results[0])
    assert_close(results[2], results[0])

"""Feed-forward networks. They keep no batch statistics, so a score never depends on the rest of its batch."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


def hidden_layers(width: int, layers: Sequence[int]) -> list[nn.Module]:
    pairs = pairwise((width, *layers))
    return [module for inputs, outputs in pairs for module in (nn.Linear(inputs, outputs), nn.PReLU())]


def mlp(width: int, layers: Sequence[int], outputs: int) -> nn.Sequential:
    """Hidden layers with PReLU, then a linear output."""
    return nn.Sequential(*hidden_layers(width, layers), nn.Linear((width, *layers)[-1], outputs))


class CrossMLP(nn.Module):
    """An MLP over [a, b, a⊙b, a−b], whose last layer is linear. The two sides broadcast.

    The first layer reads each side before broadcasting, so only the product costs anything per pair.
    It has no weights for a−b, which it can already form from a and b.
    """

    def __init__(self, width: int, layers: Sequence[int]) -> None:
        super().__init__()
        self.left = nn.Linear(width, layers[0])
        self.right = nn.Linear(width, layers[0], bias=False)
        self.product = nn.Linear(width, layers[0], bias=False)
        self.rest = nn.Sequential(
            *(module for pair in pairwise(layers) for module in (nn.PReLU(), nn.Linear(*pair)))
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        output: Tensor = self.rest(self.product(a * b) + self.left(a) + self.right(b))
        return output

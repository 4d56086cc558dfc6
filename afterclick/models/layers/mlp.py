"""Feed-forward networks. They keep no batch statistics, so a score never depends on the rest of its batch."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


def mlp(width: int, layers: Sequence[int], outputs: int) -> nn.Sequential:
    """Hidden layers with ReLU, then a linear output."""
    first, *rest = (nn.Linear(*pair) for pair in pairwise((width, *layers, outputs)))
    return nn.Sequential(first, *(module for layer in rest for module in (nn.ReLU(), layer)))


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
            *(module for pair in pairwise(layers) for module in (nn.ReLU(), nn.Linear(*pair)))
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        output: Tensor = self.rest(self.product(a * b) + self.left(a) + self.right(b))
        return output

"""Attention of N queries over one request's L clicks, which are projected once however large N is.

Queries are R×N×D and sequences R×L×D. A mask is R×1×L, or R×N×L where each query sees other clicks.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afterclick.models.config import Hyperparameters
from afterclick.models.layers.masking import masked_softmax
from afterclick.models.layers.mlp import CrossMLP, mlp


class Attention(nn.Module):
    """Multi-head scaled dot-product attention. The heads come back side by side, unprojected."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.scale = (width // heads) ** -0.5
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)

    def forward(self, queries: Tensor, sequence: Tensor, mask: Tensor, gate: Tensor | None = None) -> Tensor:
        """An R×N×L gate scales each click's key and value, differently for each query.

        The projections have no bias, so scaling scores and weights instead is exact, and nothing is R×N×L×D.
        """
        queries = self.query(queries)
        if self.training and self.heads == 1:
            # The same product in a cheaper order: a logged request has fewer queries than clicks.
            pooled: Tensor = self.value(
                self._weights(queries @ self.key.weight, sequence, mask, gate) @ sequence
            )
            return pooled
        keys, values = (self._split(each(sequence)) for each in (self.key, self.value))
        return self._joined(self._weights(self._split(queries), keys, mask, gate) @ values)

    def _weights(self, queries: Tensor, keys: Tensor, mask: Tensor, gate: Tensor | None) -> Tensor:
        scores = queries @ keys.mT
        if gate is None:
            return masked_softmax(scores, mask, self.scale)
        return masked_softmax(scores * gate, mask, self.scale) * gate

    def _split(self, vectors: Tensor) -> Tensor:
        """The heads go first, where masks and gates broadcast over them."""
        return vectors if self.heads == 1 else torch.stack(vectors.chunk(self.heads, -1))

    def _joined(self, vectors: Tensor) -> Tensor:
        return vectors if self.heads == 1 else torch.cat(vectors.unbind(), -1)


class TransformerLayer(nn.Module):
    """Attention and a feed-forward network, each with a residual connection and layer normalisation."""

    def __init__(self, hparams: Hyperparameters) -> None:
        super().__init__()
        width = hparams.width
        self.attention = Attention(width, hparams.heads)
        self.output = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = mlp(width, [hparams.click_width], width)
        self.feed_forward_norm = nn.LayerNorm(width)
        # At full strength, the untrained output would drown the counts beside it in noise.
        nn.init.constant_(self.feed_forward_norm.weight, 0.1)

    def forward(self, queries: Tensor, sequence: Tensor, mask: Tensor) -> Tensor:
        attended = self.attention_norm(queries + self.output(self.attention(queries, sequence, mask)))
        output: Tensor = self.feed_forward_norm(attended + self.feed_forward(attended))
        return output


class LocalActivation(nn.Module):
    """DIN's attention: an MLP scores each pair of query and click."""

    def __init__(self, width: int, layers: Sequence[int]) -> None:
        super().__init__()
        self.score = CrossMLP(width, [*layers, 1])

    def weights(self, queries: Tensor, sequence: Tensor, mask: Tensor) -> Tensor:
        """R×N×L, summing to one over the clicks."""
        return masked_softmax(self.score(queries.unsqueeze(2), sequence.unsqueeze(1)).squeeze(-1), mask)

    def forward(self, queries: Tensor, sequence: Tensor, mask: Tensor) -> Tensor:
        return self.weights(queries, sequence, mask) @ sequence


class Positions(nn.Module):
    """Adds an embedding of each position, counted from the newest so that padding shifts nothing."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.length = length
        self.table = nn.Parameter(torch.randn(length, width) * 0.02)

    def forward(self, sequence: Tensor) -> Tensor:
        distance = torch.arange(sequence.shape[1] - 1, -1, -1, device=sequence.device)
        return sequence + self.table.index_select(0, distance.clamp(max=self.length - 1))

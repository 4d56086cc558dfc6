"""From vocabulary indices to vectors."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from afterclick.models.inputs import PADDING, UNKNOWN

# Small, so that an id which training seldom saw adds little noise.
_INITIAL_SCALE = 0.02


def embedding_table(rows: int, width: int, *, sparse: bool = False) -> nn.Embedding:
    # Without padding_idx, whose sparse backward pass waits for the GPU. Models mask padding instead.
    weights = torch.randn(rows, width).mul_(_INITIAL_SCALE)
    table: nn.Embedding = nn.Embedding.from_pretrained(weights, freeze=False, sparse=sparse)
    return table


class FieldEmbedding(nn.Module):
    """…×F indices to …×F×E vectors, from one table with sparse gradients. The first field is an id.

    Training replaces a share of the ids by UNKNOWN. That trains the vector which new items and users
    will get, and keeps the model from leaning on ids where attributes and counts would do.
    """

    first_rows: Tensor
    drop_rates: Tensor

    def __init__(self, vocabularies: Sequence[int], width: int, id_dropout: float) -> None:
        super().__init__()
        self.table = embedding_table(sum(vocabularies), width, sparse=True)
        self.register_buffer(
            "first_rows", torch.tensor([0, *accumulate(vocabularies[:-1])]), persistent=False
        )
        rates = [id_dropout] + [0.0] * (len(vocabularies) - 1)
        self.register_buffer("drop_rates", torch.tensor(rates), persistent=False)

    def forward(self, indices: Tensor) -> Tensor:
        if self.training:
            dropped = torch.rand(indices.shape, device=indices.device) < self.drop_rates
            indices = indices.masked_fill(dropped & (indices != PADDING), UNKNOWN)
        vectors: Tensor = self.table(indices + self.first_rows)
        return vectors


class ItemEmbedding(nn.Module):
    """…×F indices to …×D: the id's vector, then the sum of the attributes' vectors.

    The sum keeps D, and so the cost of every model, the same however many columns the catalogue has.
    """

    def __init__(self, vocabularies: Sequence[int], width: int, id_dropout: float) -> None:
        super().__init__()
        self.fields = FieldEmbedding(vocabularies, width // 2, id_dropout)

    def forward(self, items: Tensor) -> Tensor:
        identity, attribute, *others = self.fields(items).unbind(-2)
        return torch.cat([identity, sum(others, attribute)], -1)

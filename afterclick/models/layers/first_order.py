"""The linear part of Wide&Deep and DeepFM."""

from torch import Tensor, nn

from afterclick.models.batch import Batch
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.embeddings import FieldEmbedding


class FirstOrder(nn.Module):
    """An R×N logit: one weight for each value of each field of the user and of the candidate."""

    def __init__(self, sizes: InputSizes, id_dropout: float) -> None:
        super().__init__()
        self.users = FieldEmbedding(sizes.user_fields, 1, id_dropout)
        self.items = FieldEmbedding(sizes.item_fields, 1, id_dropout)

    def forward(self, batch: Batch) -> Tensor:
        logit: Tensor = self.users(batch.user).sum(1) + self.items(batch.candidates).sum((2, 3))
        return logit

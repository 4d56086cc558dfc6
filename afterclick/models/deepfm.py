"""DeepFM (Guo et al., 2017): a factorisation machine and an MLP over the same embeddings."""

import torch
from torch import Tensor

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.first_order import FirstOrder
from afterclick.models.layers.masking import masked_mean


def pairwise_term(request_fields: Tensor, candidate_fields: Tensor) -> Tensor:
    """R×A×E and R×N×B×E to R×N: the dot products of all pairs of the A + B fields, summed in linear time."""
    total = request_fields.sum(1, keepdim=True) + candidate_fields.sum(2)
    squares = request_fields.square().sum(1, keepdim=True) + candidate_fields.square().sum(2)
    return (total.square() - squares).sum(-1) / 2


class DeepFM(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        self.first_order = FirstOrder(sizes, self.hyperparameters.id_dropout)
        self.head = Head(self, request_width=self.width)

    def predict(self, x: Embedded) -> Prediction:
        history = masked_mean(x.history, x.history_mask)
        items = [history, x.trigger] if self.config.trigger else [history]
        # The history and the trigger are one field each: the id's vector plus the attributes'.
        request_fields = [self.fields(x.user), *(self.fields(item).sum(1, keepdim=True) for item in items)]
        pairs = pairwise_term(torch.cat(request_fields, 1), self.fields(x.candidates))
        return Prediction(click=self.first_order(x.batch) + pairs + self.head(x, per_request=[history]))

    def fields(self, vectors: Tensor) -> Tensor:
        return torch.unflatten(vectors, -1, (-1, self.width // 2))

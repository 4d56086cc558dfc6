"""Deep Multifaceted Transformers (Gu et al., 2020): a Transformer for each kind of behaviour, under MMoE."""

import torch
from torch import Tensor, nn

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import Hyperparameters, ModelConfig
from afterclick.models.head import MixtureOfExperts
from afterclick.models.inputs import ID, PADDING, InputSizes
from afterclick.models.layers.attention import Positions, TransformerLayer
from afterclick.models.layers.masking import average, masked_sum
from afterclick.models.layers.mlp import mlp

BEHAVIOURS = 3  # clicks, carts and purchases


class BehaviourTransformer(nn.Module):
    def __init__(self, hparams: Hyperparameters, length: int) -> None:
        super().__init__()
        self.positions = Positions(length, hparams.width)
        self.encoder = TransformerLayer(hparams)
        self.decoder = TransformerLayer(hparams)

    def forward(self, queries: Tensor, sequence: Tensor, items: Tensor) -> Tensor:
        """`sequence` is the embeddings of `items`, which only mark the padding. An empty one gives zeros."""
        mask = (items[..., ID] != PADDING).unsqueeze(1)
        placed = self.positions(sequence)
        decoded: Tensor = self.decoder(queries, self.encoder(placed, placed, mask), mask)
        return decoded * mask.any(-1, keepdim=True)


class DisplayBias(nn.Module):
    """What the items shown beside a candidate did to its chance of a click. Only training adds it.

    It is centred on the batch, so that leaving it out does not shift the scores.
    """

    def __init__(self, hparams: Hyperparameters) -> None:
        super().__init__()
        self.network = mlp(hparams.width, hparams.intent_layers, 1)

    def forward(self, x: Embedded) -> Tensor:
        shown = x.batch.candidate_mask
        others = masked_sum(x.candidates, shown).unsqueeze(1) - x.candidates
        bias: Tensor = self.network(others / (shown.sum(1) - 1).clamp(min=1)[:, None, None]).squeeze(-1)
        return bias - average(bias, shown)


class DMT(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        hparams, width = self.hyperparameters, BEHAVIOURS * self.width
        self.transformers = nn.ModuleList(
            BehaviourTransformer(hparams, sizes.history) for _ in range(BEHAVIOURS)
        )
        self.head = MixtureOfExperts(self, request_width=width * config.trigger, candidate_width=width)
        self.bias = DisplayBias(hparams)

    def predict(self, x: Embedded) -> Prediction:
        batch = x.batch
        behaviours = [
            (x.history, batch.history),
            *((self.items(each), each) for each in (batch.carts, batch.purchases)),
        ]
        queries = (
            torch.cat([x.trigger.unsqueeze(1), x.candidates], 1) if self.config.trigger else x.candidates
        )
        decoded = torch.cat(
            [
                transformer(queries, *behaviour)
                for transformer, behaviour in zip(self.transformers, behaviours, strict=True)
            ],
            -1,
        )
        per_request, per_candidate = (
            ([decoded[:, 0]], [decoded[:, 1:]]) if self.config.trigger else ([], [decoded])
        )
        click, purchase = self.head(x, per_request=per_request, per_candidate=per_candidate)
        bias = self.bias(x) if self.training else 0.0
        return Prediction(click=click + bias, purchase=purchase + bias)

"""Deep Multi-Interest Network (Xiao et al., 2020): each self-attention head becomes one interest."""

import torch
from torch import Tensor, nn

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import Hyperparameters, ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.attention import Attention, LocalActivation, Positions, TransformerLayer
from afterclick.models.losses.next_click import next_click_loss, sample_negatives

INTERESTS = 4


class InterestPools(nn.Module):
    """Pools each interest's sequence with its own DIN attention, into R×N×4D."""

    def __init__(self, hparams: Hyperparameters) -> None:
        super().__init__()
        self.pools = nn.ModuleList(
            LocalActivation(hparams.width, hparams.attention_layers) for _ in range(INTERESTS)
        )

    def forward(self, queries: Tensor, interests: list[Tensor], mask: Tensor) -> Tensor:
        return torch.cat(
            [pool(queries, each, mask) for pool, each in zip(self.pools, interests, strict=True)], -1
        )


class DMIN(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        hparams, width = self.hyperparameters, self.width
        self.refiner = TransformerLayer(hparams)
        self.extractor = Attention(width, INTERESTS)
        self.widen = nn.ModuleList(nn.Linear(width // INTERESTS, width) for _ in range(INTERESTS))
        self.positions = Positions(sizes.history, width)
        self.by_candidate = InterestPools(hparams)
        self.by_trigger = InterestPools(hparams) if config.trigger else None
        self.head = Head(
            self, request_width=INTERESTS * width * config.trigger, candidate_width=INTERESTS * width
        )

    def refine(self, x: Embedded) -> Tensor:
        """Causal, or the auxiliary loss would see the click that it predicts."""
        length = x.history.shape[1]
        refined: Tensor = self.refiner(
            x.history, x.history, x.history_mask.unsqueeze(1).expand(-1, length, -1).tril()
        )
        return refined

    def predict(self, x: Embedded) -> Prediction:
        mask, refined = x.history_mask.unsqueeze(1), self.refine(x)
        heads = self.extractor(refined, refined, mask).chunk(INTERESTS, -1)
        placed = self.positions(refined)
        interests = [placed + widen(head) for widen, head in zip(self.widen, heads, strict=True)]
        per_request = (
            [self.by_trigger(x.trigger.unsqueeze(1), interests, mask).squeeze(1)] if self.by_trigger else []
        )
        pooled = self.by_candidate(x.candidates, interests, mask)
        loss = (
            next_click_loss(refined, x.history, sample_negatives(x), x.history_mask) if self.training else 0.0
        )
        return Prediction(
            click=self.head(x, per_request=per_request, per_candidate=[pooled]), auxiliary_loss=loss
        )

"""Deep Intention-Aware Network (Xia et al., 2023): the user's intent mixes a tower that sees the trigger
with one that does not.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.attention import Attention
from afterclick.models.layers.masking import masked_mean
from afterclick.models.layers.mlp import mlp
from afterclick.models.losses.intent import intent_loss

HEADS = 4
INTENT_WEIGHT = 0.1


def mix_logits(weight: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The logit of p·σ(first) + (1−p)·σ(second), where p = σ(weight). In logs, so it never saturates."""

    def log_mixture(a: Tensor, b: Tensor) -> Tensor:
        return torch.logaddexp(logsigmoid(weight) + logsigmoid(a), logsigmoid(-weight) + logsigmoid(b))

    weight, first, second = weight.float(), first.float(), second.float()
    return log_mixture(first, second) - log_mixture(-first, -second)


class Interests(nn.Module):
    """R×N×2D: attention over all the clicks, and over those that share each query's attribute."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.recent = Attention(width, HEADS)
        self.filtered = Attention(width, HEADS)

    def forward(self, x: Embedded, queries: Tensor, alike: Tensor) -> Tensor:
        recent = self.recent(queries, x.history, x.history_mask.unsqueeze(1))
        return torch.cat([recent, self.filtered(queries, x.history, alike)], -1)


class DIAN(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        width = self.width
        self.intent = mlp(self.user_width + 2 * width, self.hyperparameters.intent_layers, 1)
        self.aware_by_trigger = Interests(width)
        self.aware_by_candidate = Interests(width)
        self.aware = Head(self, request_width=3 * width, candidate_width=2 * width)
        self.free_by_candidate = Interests(width)
        self.free = Head(self, candidate_width=2 * width, dpsa=False)

    def predict(self, x: Embedded) -> Prediction:
        intent = self.intent(torch.cat([x.user, x.trigger, masked_mean(x.history, x.history_mask)], -1))
        alike = x.history_like(x.batch.candidates)
        by_trigger = self.aware_by_trigger(x, x.trigger.unsqueeze(1), x.matching_mask.unsqueeze(1)).squeeze(1)
        by_candidate = self.aware_by_candidate(x, x.candidates, alike)
        aware = self.aware(x, per_request=[x.trigger, by_trigger], per_candidate=[by_candidate])
        free = self.free(x, per_candidate=[self.free_by_candidate(x, x.candidates, alike)])
        return Prediction(
            click=mix_logits(intent, aware, free),
            auxiliary_loss=INTENT_WEIGHT * intent_loss(intent.squeeze(-1), x.batch) if self.training else 0.0,
            intensity=intent.squeeze(-1).sigmoid() * x.batch.has_trigger,
        )

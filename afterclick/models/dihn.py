"""Deep Interest Highlight Network (Shen et al., 2022): the user's intent blends trigger and candidate into
one query.
"""

import torch
from torch import nn

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.attention import Attention, LocalActivation, TransformerLayer
from afterclick.models.layers.masking import masked_mean
from afterclick.models.layers.mlp import mlp
from afterclick.models.losses.intent import intent_loss


class DIHN(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        hparams, width = self.hyperparameters, self.width
        self.by_trigger = LocalActivation(width, hparams.attention_layers)
        self.intent = mlp(self.user_width + 2 * width, hparams.intent_layers, width)
        self.intent_logit = nn.Sequential(nn.ReLU(), nn.Linear(width, 1))
        self.refine = TransformerLayer(hparams)
        self.by_fused = Attention(width, hparams.heads)
        self.refine_matching = TransformerLayer(hparams)
        self.head = Head(self, request_width=2 * width, candidate_width=width)

    def predict(self, x: Embedded) -> Prediction:
        mask, matching, trigger = x.history_mask.unsqueeze(1), x.matching_mask, x.trigger.unsqueeze(1)
        hidden = self.intent(
            torch.cat([x.user, x.trigger, self.by_trigger(trigger, x.history, mask).squeeze(1)], -1)
        )
        intent, gate = self.intent_logit(hidden).squeeze(-1), hidden.sigmoid().unsqueeze(1)
        fused = gate * trigger + (1 - gate) * x.candidates
        soft = self.by_fused(fused, self.refine(x.history, x.history, mask), mask)
        hard = masked_mean(self.refine_matching(x.history, x.history, matching.unsqueeze(1)), matching)
        return Prediction(
            click=self.head(x, per_request=[x.trigger, hard], per_candidate=[soft]),
            auxiliary_loss=intent_loss(intent, x.batch) if self.training else 0.0,
            intensity=intent.sigmoid() * x.batch.has_trigger,
        )

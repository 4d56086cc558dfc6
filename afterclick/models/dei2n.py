"""Deep Evolutional Instant Interest Network (Xiao et al., 2024): the user's instant interest mixes what
the trigger and the candidate each find in the history.
"""

import torch

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import AGE_BUCKETS, InputSizes
from afterclick.models.layers.attention import Attention, TransformerLayer
from afterclick.models.layers.embeddings import embedding_table
from afterclick.models.layers.masking import masked_sum
from afterclick.models.layers.mlp import CrossMLP, mlp


class DEI2N(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        hparams, width = self.hyperparameters, self.width
        self.instant_interest = mlp(self.user_width + 2 * width, hparams.intent_layers, 1)
        self.ages = embedding_table(AGE_BUCKETS, width)
        self.refine = TransformerLayer(hparams)
        self.by_trigger = Attention(width, hparams.heads)
        self.by_candidate = Attention(width, hparams.heads)
        self.over_matching = Attention(width, hparams.heads)
        self.interaction = CrossMLP(width, hparams.intent_layers)
        self.head = Head(self, candidate_width=2 * width + hparams.intent_layers[-1])

    def predict(self, x: Embedded) -> Prediction:
        mask, matching, trigger = x.history_mask.unsqueeze(1), x.matching_mask, x.trigger.unsqueeze(1)
        evidence = torch.cat([x.user, x.trigger, masked_sum(x.history, matching)], -1)
        intensity = self.instant_interest(evidence).squeeze(-1).sigmoid() * x.batch.has_trigger
        clicks = x.history + self.ages(x.batch.history_ages)
        refined, p = self.refine(clicks, clicks, mask), intensity[:, None, None]
        soft = p * self.by_trigger(trigger, refined, mask) + (1 - p) * self.by_candidate(
            x.candidates, refined, mask
        )
        hard = self.over_matching(x.candidates, clicks, matching.unsqueeze(1))
        interaction = self.interaction(trigger, x.candidates).relu()
        return Prediction(click=self.head(x, per_candidate=[soft, hard, interaction]), intensity=intensity)

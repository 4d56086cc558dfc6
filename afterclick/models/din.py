"""Deep Interest Network (Zhou et al., 2018): each candidate weighs the user's clicks."""

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.attention import LocalActivation


class DIN(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        width, layers = self.width, self.hyperparameters.attention_layers
        self.by_candidate = LocalActivation(width, layers)
        self.by_trigger = LocalActivation(width, layers) if config.trigger else None
        self.head = Head(self, request_width=width * config.trigger, candidate_width=width)

    def predict(self, x: Embedded) -> Prediction:
        clicks = x.history, x.history_mask.unsqueeze(1)
        per_request = [self.by_trigger(x.trigger.unsqueeze(1), *clicks).squeeze(1)] if self.by_trigger else []
        interest = self.by_candidate(x.candidates, *clicks)
        return Prediction(click=self.head(x, per_request=per_request, per_candidate=[interest]))

"""Multi-gate Mixture-of-Experts (Ma et al., 2018) over the pooled history, for clicks and purchases."""

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import MixtureOfExperts
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.masking import masked_mean


class MMoE(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        self.head = MixtureOfExperts(self, request_width=self.width)

    def predict(self, x: Embedded) -> Prediction:
        click, purchase = self.head(x, per_request=[masked_mean(x.history, x.history_mask)])
        return Prediction(click=click, purchase=purchase)

"""Wide&Deep (Cheng et al., 2016): a linear model over ids and their crosses, beside an MLP."""

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import ATTRIBUTE, InputSizes
from afterclick.models.layers.embeddings import embedding_table
from afterclick.models.layers.first_order import FirstOrder
from afterclick.models.layers.masking import masked_sum

MAX_CROSSES = 1_000_003  # a prime; pairs share weights only above a thousand attributes


class WDL(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        self.first_order = FirstOrder(sizes, self.hyperparameters.id_dropout)
        self.crosses = embedding_table(min(sizes.item_fields[ATTRIBUTE] ** 2, MAX_CROSSES), 1, sparse=True)
        self.head = Head(self, request_width=self.width)

    def predict(self, x: Embedded) -> Prediction:
        candidates, clicks = x.batch.candidates[:, :, None, ATTRIBUTE], x.batch.history[:, None, :, ATTRIBUTE]
        pairs = (candidates * self.sizes.item_fields[ATTRIBUTE] + clicks) % self.crosses.num_embeddings
        crossed = (self.crosses(pairs).squeeze(-1) * x.history_mask.unsqueeze(1)).sum(-1)
        deep = self.head(x, per_request=[masked_sum(x.history, x.history_mask)])
        return Prediction(click=self.first_order(x.batch) + crossed + deep)

"""Deep Interest Evolution Network (Zhou et al., 2019): a GRU extracts interests, and a second one follows
those that bear on the candidate.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import InputSizes
from afterclick.models.layers.attention import LocalActivation
from afterclick.models.losses.next_click import next_click_loss, sample_negatives


class WeightedGRU(nn.Module):
    """N runs of a GRU over one sequence, each with its own weights on the update gate (the paper's AUGRU).

    With the padding mask for weights it is a plain GRU that skips padding.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(width, 3 * width)
        self.from_state = nn.Linear(width, 3 * width)

    def forward(self, sequence: Tensor, weights: Tensor) -> list[Tensor]:
        """R×L×D and R×N×L to the R×N×D state after each of the L steps."""
        width, states = sequence.shape[-1], []
        state = sequence.new_zeros(*weights.shape[:2], width)
        for step, weight in zip(self.from_input(sequence).split(1, 1), weights.split(1, 2), strict=True):
            input_gates, input_news = step.split(2 * width, -1)
            state_gates, state_news = self.from_state(state).split(2 * width, -1)
            reset, update = (input_gates + state_gates).sigmoid().chunk(2, -1)
            proposed = torch.addcmul(input_news, reset, state_news).tanh()
            state = torch.addcmul(state, weight * update, proposed - state)
            states.append(state)
        return states


class InterestEvolution(nn.Module):
    def __init__(self, width: int, attention_layers: Sequence[int]) -> None:
        super().__init__()
        self.attention = LocalActivation(width, attention_layers)
        self.gru = WeightedGRU(width)

    def forward(self, queries: Tensor, interests: Tensor, mask: Tensor) -> Tensor:
        last: Tensor = self.gru(interests, self.attention.weights(queries, interests, mask))[-1]
        return last


class DIEN(RankingModel):
    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        width, layers = self.width, self.hyperparameters.attention_layers
        self.extractor = WeightedGRU(width)
        self.by_candidate = InterestEvolution(width, layers)
        self.by_trigger = InterestEvolution(width, layers) if config.trigger else None
        self.head = Head(self, request_width=width * config.trigger, candidate_width=width)

    def predict(self, x: Embedded) -> Prediction:
        mask = x.history_mask.unsqueeze(1)
        interests = torch.cat(self.extractor(x.history, mask), 1)
        per_request = (
            [self.by_trigger(x.trigger.unsqueeze(1), interests, mask).squeeze(1)] if self.by_trigger else []
        )
        evolved = self.by_candidate(x.candidates, interests, mask)
        loss = (
            next_click_loss(interests, x.history, sample_negatives(x), x.history_mask)
            if self.training
            else 0.0
        )
        return Prediction(
            click=self.head(x, per_request=per_request, per_candidate=[evolved]), auxiliary_loss=loss
        )

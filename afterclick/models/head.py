"""The last layers of a model, where its own signals meet what every model receives."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from afterclick.models.base import Embedded, RankingModel
from afterclick.models.dpsa import DPSA
from afterclick.models.inputs import ID, PADDING
from afterclick.models.layers.mlp import mlp


class InputLayer(nn.Module):
    """A head's first linear layer, split so that the request's share is computed once for all candidates.

    It reads a model's signals, the user, the candidate and, as the config asks, the trigger, counts and DPSA.
    """

    def __init__(
        self,
        model: RankingModel,
        request_width: int,
        candidate_width: int,
        outputs: int,
        *,
        dpsa: bool = True,
    ) -> None:
        super().__init__()
        config, sizes = model.config, model.sizes
        self.trigger, self.counts = config.trigger, config.counts
        self.dpsa = None
        request_width += model.user_width + self.trigger * model.width + self.counts * sizes.request_counts
        candidate_width += model.width + self.counts * sizes.counts
        if dpsa and config.dpsa:
            self.dpsa = DPSA(
                model.width,
                sizes.history,
                model.hyperparameters.signal_width,
                hidden=model.hyperparameters.click_width,
                phase1=config.dpsa != "phase2",
                phase2=config.dpsa != "phase1",
            )
            request_width += self.dpsa.signal_width
            candidate_width += self.dpsa.attended_width
        self.per_request = nn.Linear(request_width, outputs)
        self.per_candidate = nn.Linear(candidate_width, outputs, bias=False)

    def forward(self, x: Embedded, per_request: Sequence[Tensor], per_candidate: Sequence[Tensor]) -> Tensor:
        request, candidate = [*per_request, x.user], [*per_candidate, x.candidates]
        if self.trigger:
            request.append(x.trigger)
        if self.counts:
            request.append(x.batch.request_counts)
            candidate.append(x.batch.counts)
        if self.dpsa:
            paired = x.history_mask & (x.batch.history_triggers[..., ID] != PADDING)
            signal, attended = self.dpsa(x.trigger, x.history, x.history_triggers, paired, x.candidates)
            request.append(signal)
            candidate.append(attended)
        shared = self.per_request(torch.cat(request, -1)).unsqueeze(1)
        output: Tensor = self.per_candidate(torch.cat(candidate, -1)) + shared
        return output


class Head(nn.Module):
    """An MLP from R×request_width and R×N×candidate_width signals to R×N logits."""

    def __init__(
        self, model: RankingModel, *, request_width: int = 0, candidate_width: int = 0, dpsa: bool = True
    ) -> None:
        super().__init__()
        first, *rest = model.hyperparameters.head_layers
        self.input = InputLayer(model, request_width, candidate_width, first, dpsa=dpsa)
        self.rest = nn.Sequential(nn.ReLU(), nn.Dropout(model.hyperparameters.dropout), *mlp(first, rest, 1))

    def forward(
        self, x: Embedded, *, per_request: Sequence[Tensor] = (), per_candidate: Sequence[Tensor] = ()
    ) -> Tensor:
        logits: Tensor = self.rest(self.input(x, per_request, per_candidate))
        return logits.squeeze(-1)


class MixtureOfExperts(nn.Module):
    """A head for clicks and purchases: each task has a gate over shared experts, then a tower."""

    EXPERTS, TASKS = 4, 2

    def __init__(self, model: RankingModel, *, request_width: int = 0, candidate_width: int = 0) -> None:
        super().__init__()
        expert_width, *tower_layers = model.hyperparameters.head_layers
        self.widths = [self.EXPERTS * expert_width, self.TASKS * self.EXPERTS]
        self.input = InputLayer(model, request_width, candidate_width, sum(self.widths))
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(model.hyperparameters.dropout))
        self.towers = nn.ModuleList(mlp(expert_width, tower_layers, 1) for _ in range(self.TASKS))

    def forward(
        self, x: Embedded, *, per_request: Sequence[Tensor] = (), per_candidate: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """The R×N logits of a click and of a purchase."""
        experts, gates = self.input(x, per_request, per_candidate).split(self.widths, -1)
        experts = self.activation(experts).unflatten(-1, (self.EXPERTS, -1))
        mixtures = gates.unflatten(-1, (self.TASKS, self.EXPERTS)).softmax(-1) @ experts
        return [
            tower(mixture).squeeze(-1) for tower, mixture in zip(self.towers, mixtures.unbind(2), strict=True)
        ]

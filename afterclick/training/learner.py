"""A network in training: its weights, their running average, and the step that moves them."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from afterclick.models.base import RankingModel
from afterclick.models.batch import Batch
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU, mixed_precision
from afterclick.training.optimiser import Optimiser
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup

# One forward and backward pass: a batch, and how many impressions it holds.
Pass = tuple[Batch, int]

_AVERAGED_WEIGHTS_PER_STEP = 250_000  # larger networks are averaged less often, so that it stays cheap


class Learner:
    def __init__(
        self,
        network: RankingModel,
        config: TrainConfig,
        device: torch.device = CPU,
        group: ProcessGroup = SINGLE_PROCESS,
        *,
        calibrated: bool = True,
    ) -> None:
        self.network = network.to(device).train()
        self.steps, self._calibrated = 0, calibrated
        self._config, self._device, self._group = config, device, group
        self._average = copy.deepcopy(self.network).requires_grad_(False)
        self._weights: list[Tensor] = list(network.parameters())
        self._average_weights: list[Tensor] = list(self._average.parameters())
        self._averaged_steps = 0
        self._average_every = 1 + sum(w.numel() for w in self._weights) // _AVERAGED_WEIGHTS_PER_STEP
        self._optimiser = Optimiser(self.network, config, group)
        self._sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        self._impressions = 0

    def step(self, passes: Sequence[Pass]) -> None:
        """Learn from these passes together. Nothing in here makes the host wait for the device."""
        for staged, impressions in passes:
            batch = staged.to(self._device)
            with mixed_precision(self._device):
                prediction = self.network(batch)
                loss = prediction.loss(batch, calibrated=self._calibrated)
            # The loss is a mean, and every impression should weigh the same whichever pass it falls in.
            (loss * (impressions / (self._config.batch_size * self._group.size))).backward()
            for name, value in {"train_loss": loss, **prediction.diagnostics}.items():
                self._sums[name].add_(value.detach(), alpha=impressions)
            self._impressions += impressions
        self.steps += 1
        self._optimiser.step(self.steps)
        if self.steps % self._average_every == 0:
            self._update_average()

    def take_means(self) -> dict[str, float]:
        """This worker's mean loss and model diagnostics since it was last asked."""
        means = {name: total.item() / self._impressions for name, total in self._sums.items()}
        self._sums.clear()
        self._impressions = 0
        return means

    def averaged(self) -> RankingModel:
        """The network to validate and keep, ready to score until the next step."""
        self._update_average()
        for name, buffer in self.network.named_buffers():
            self._average.get_buffer(name).copy_(buffer)
        return self._average.eval()

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint must hold, as live tensors: copying into them restores it."""
        networks = {"network": self.network, "average": self._average}
        weights = {f"{role}.{key}": t for role, n in networks.items() for key, t in n.state_dict().items()}
        moments = [moment for pair in self._optimiser.moments for moment in pair]
        return weights | {f"moment.{index}": moment for index, moment in enumerate(moments)}

    @torch.no_grad()
    def restore(self, tensors: dict[str, Tensor], steps: int) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])
        self.steps = self._averaged_steps = steps

    @torch.no_grad()
    def _update_average(self) -> None:
        """Polynomial-decay averaging (Shamir and Zhang, 2013), whose memory grows with the steps taken."""
        if new_steps := self.steps - self._averaged_steps:
            share = new_steps / (new_steps + self._config.averaging * self._averaged_steps)
            torch._foreach_lerp_(self._average_weights, self._weights, share)
            self._averaged_steps = self.steps

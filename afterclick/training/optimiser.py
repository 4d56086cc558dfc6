"""Adam and Muon for a network with large embedding tables, on one worker or many."""

import math
from itertools import accumulate

import torch
from torch import Tensor, nn

from afterclick.training.config import TrainConfig
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_MUON_WIDTH = 64  # narrower matrices gain less than Muon costs


class Optimiser:
    """AdamW on the dense weights, and Adam on just those rows of the sparse tables that a step touched.

    With `train.muon`, the wide matrices follow their orthogonalised momentum instead. Dense features are
    strongly correlated, so one direction dominates a gradient. Muon takes equal steps in the weaker ones.

    The dense weights become views of one flat tensor, so they take a few operations and one all-reduce
    however many there are. Unlike `torch.optim.SparseAdam`, nothing here makes the host wait for a GPU.
    """

    def __init__(self, network: nn.Module, config: TrainConfig, group: ProcessGroup = SINGLE_PROCESS) -> None:
        self._config, self._group = config, group
        # Plain Adam moves an id seen once as far as one seen a thousand times, and so memorises rare ids.
        self._damping = _EPSILON + config.embedding_damping / (config.batch_size * group.size)
        embeddings = (m for m in network.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag))
        sparse = {id(module.weight) for module in embeddings if module.sparse}
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._tables = [weight for weight in weights if id(weight) in sparse]
        self._dense = [weight for weight in weights if id(weight) not in sparse]

        self._flat = nn.utils.parameters_to_vector(self._dense).detach()
        nn.utils.vector_to_parameters(self._flat, self._dense)
        decay = 1 - config.learning_rate * config.weight_decay
        self._decay = torch.cat([w.new_full((w.numel(),), decay if w.dim() > 1 else 1) for w in self._dense])
        ends = accumulate(weight.numel() for weight in self._dense)
        self._wide = [
            (slice(end - weight.numel(), end), weight.shape)
            for weight, end in zip(self._dense, ends, strict=True)
            if config.muon and weight.dim() == 2 and min(weight.shape) >= _MUON_WIDTH
        ]
        # The running mean of each gradient, and of its square.
        self.moments = [(torch.zeros_like(w), torch.zeros_like(w)) for w in (self._flat, *self._tables)]

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Apply and clear the gradients, summed over all workers. Steps are numbered from 1."""
        dense = torch.cat(
            [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in self._dense]
        )
        self._group.all_reduce(dense)
        direction = _adam_direction(dense, *self.moments[0], number, _EPSILON)
        for span, shape in self._wide:
            momentum = dense[span].lerp(self.moments[0][0][span], _BETA_1)
            direction[span] = _orthogonalised(momentum.view(shape)).flatten()
        self._flat.mul_(self._decay).sub_(direction, alpha=self._config.learning_rate)

        touched = self._group.concatenate([part for table in self._tables for part in _touched(table)])
        for table, moments, rows, gradients in zip(
            self._tables, self.moments[1:], touched[::2], touched[1::2], strict=True
        ):
            rows, gradients = _summed_by_row(rows, gradients, len(table))
            mean, square = (moment.index_select(0, rows) for moment in moments)
            direction = _adam_direction(gradients, mean, square, number, self._damping)
            moved = table.index_select(0, rows).sub_(direction, alpha=self._config.embedding_learning_rate)
            for whole, part in zip((table, *moments), (moved, mean, square), strict=True):
                whole.index_copy_(0, rows, part)

        for weight in (*self._dense, *self._tables):
            weight.grad = None


def _adam_direction(gradient: Tensor, mean: Tensor, square: Tensor, step: int, epsilon: float) -> Tensor:
    """Update the moments in place, and return the step to take at a learning rate of 1."""
    mean.lerp_(gradient, 1 - _BETA_1)
    square.mul_(_BETA_2).addcmul_(gradient, gradient, value=1 - _BETA_2)
    spread = square.div(1 - _BETA_2**step).sqrt_().add_(epsilon)
    return mean.div(1 - _BETA_1**step).div_(spread)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Muon's Newton-Schulz iteration (Jordan et al., 2024), scaled to the size of a typical Adam step.

    `torch.optim.Muon` does this in bfloat16, which most CPUs only emulate.
    """
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + _EPSILON)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mul_(0.2 * math.sqrt(matrix.shape[1]))


def _touched(table: Tensor) -> tuple[Tensor, Tensor]:
    """The row of each lookup in this step, and its gradient."""
    if table.grad is None:
        return table.new_empty(0, dtype=torch.int64), table.new_empty(0, table.shape[1])
    return table.grad._indices()[0], table.grad._values()


def _summed_by_row(rows: Tensor, gradients: Tensor, table_size: int) -> tuple[Tensor, Tensor]:
    """Each row with the sum of its gradients, found without a sort.

    A GPU keeps the repeats, which then write equal values, as counting distinct rows would stall the host.
    """
    lookups = torch.arange(len(rows), device=rows.device)
    representative = rows.new_empty(table_size).scatter_(0, rows, lookups).index_select(0, rows)
    sums = torch.zeros_like(gradients).index_add_(0, representative, gradients)
    kept = (representative == lookups).nonzero()[:, 0] if rows.is_cpu else representative
    return rows.index_select(0, kept), sums.index_select(0, kept)

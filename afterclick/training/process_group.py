"""What training workers tell each other, using only collectives that both NCCL and Gloo have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among the workers. The default is to work alone."""

    rank: int = 0
    size: int = 1
    host_group: "dist.ProcessGroup | None" = None

    @classmethod
    def current(cls) -> Self:
        # Lengths travel on a CPU group of their own, so that no worker waits for its GPU to read them.
        return cls(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_reduce(self, tensor: Tensor) -> None:
        """Replace a dense tensor with its sum over the workers."""
        if self.size > 1:
            dist.all_reduce(tensor)

    def concatenate(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Each tensor joined with its counterparts, in rank order. Their first dimensions may differ."""
        if self.size == 1 or not tensors:
            return list(tensors)
        lengths = torch.stack(self._gather(torch.tensor([len(t) for t in tensors]), self.host_group))
        joined = []
        for tensor, counts in zip(tensors, lengths.T.tolist(), strict=True):
            padded = tensor.new_zeros(max(1, *counts), *tensor.shape[1:])
            padded[: len(tensor)] = tensor
            joined.append(torch.cat([t[:n] for t, n in zip(self._gather(padded), counts, strict=True)]))
        return joined

    def _gather(self, tensor: Tensor, group: "dist.ProcessGroup | None" = None) -> list[Tensor]:
        gathered = [torch.empty_like(tensor) for _ in range(self.size)]
        dist.all_gather(gathered, tensor, group=group)
        return gathered


SINGLE_PROCESS = ProcessGroup()

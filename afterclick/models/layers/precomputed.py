"""A table that depends on weights alone, which serving need not work out for every request."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor, nn


class Precomputed(nn.Module, ABC):
    saved: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("saved", None, persistent=False)
        self.register_load_state_dict_post_hook(_forget)  # type: ignore[no-untyped-call]

    @abstractmethod
    def compute(self) -> Tensor: ...

    def table(self) -> Tensor:
        return self.compute() if self.saved is None else self.saved

    @torch.no_grad()
    def precompute(self) -> None:
        self.saved = self.compute()

    def train(self, mode: bool = True) -> Self:
        self.saved = None
        return super().train(mode)


def _forget(module: Precomputed, _keys: object) -> None:
    module.saved = None

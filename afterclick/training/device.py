"""Choosing a device, and keeping a GPU supplied with batches."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import TypeVar

import torch

from afterclick.errors import InputError
from afterclick.models.batch import Batch
from afterclick.training.config import TrainConfig

CPU = torch.device("cpu")

_BATCHES_AHEAD = 4

_Source = TypeVar("_Source")
_Prepared = TypeVar("_Prepared")


def uses_gpu(config: TrainConfig, gpus: int, needed: int = 1) -> bool:
    if config.gpu is True and gpus < needed:
        raise InputError(f"train.gpu is true, but training needs {needed} GPU(s) and found {gpus}.")
    return bool(config.gpu) and gpus >= needed


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 on a GPU. It has the range of float32, so the loss needs no scaling."""
    return torch.autocast("cuda", torch.bfloat16) if device.type == "cuda" else nullcontext()


def staged(batch: Batch, device: torch.device) -> Batch:
    """The batch in memory from which the device can copy it while the host carries on."""
    if device.type != "cuda":
        return batch
    return batch.map(torch.Tensor.pin_memory)


def ahead(prepare: Callable[[_Source], _Prepared], sources: Iterator[_Source]) -> Iterator[_Prepared]:
    """`map`, with both the reading and the preparing done a few items ahead on another thread."""

    def fetch() -> list[_Prepared]:
        return [prepare(source) for source in islice(sources, 1)]

    with ThreadPoolExecutor(1, thread_name_prefix="batches") as thread:
        waiting: deque[Future[list[_Prepared]]] = deque(thread.submit(fetch) for _ in range(_BATCHES_AHEAD))
        while fetched := waiting.popleft().result():
            waiting.append(thread.submit(fetch))
            yield from fetched

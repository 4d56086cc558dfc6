"""Ray Train for workers on one machine.

PyTorch's usual rendezvous listens on every interface and looks up host names. These workers meet through
a file and talk over loopback, and a lone worker opens no socket at all.
"""

import os
import socket
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

from afterclick.internals.ray_train import LeanTrainer


class LoopbackTrainer(LeanTrainer):
    def __init__(self, work: Callable[[], None], *, folder: str, **options: Any) -> None:
        super().__init__(work, torch_config=_LoopbackConfig(folder=folder), **options)


class _LoopbackBackend(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: "_LoopbackConfig") -> None:
        if (size := len(worker_group)) > 1:
            meeting = (Path(backend_config.folder) / uuid.uuid4().hex).as_uri()  # new after each restart
            joining = [
                worker_group.execute_single_async(rank, _join, backend_config.backend, meeting, rank, size)
                for rank in range(size)
            ]
            ray.get(joining)


@dataclass(kw_only=True)
class _LoopbackConfig(TorchConfig):  # type: ignore[misc]
    folder: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend


def _join(backend: str, meeting: str, rank: int, size: int) -> None:
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    dist.init_process_group(backend, init_method=meeting, rank=rank, world_size=size)

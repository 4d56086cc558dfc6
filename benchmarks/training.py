"""Rows trained a second, data loading included, on one thread or on the GPU."""

import statistics
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy

from afterclick.config.load import load_config
from afterclick.data.prepare import temporary_log
from afterclick.features.encoding.encoder import BoundEncoder, Encoder
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset
from afterclick.models.base import RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from afterclick.training.config import TrainConfig
from afterclick.training.learner import Learner
from afterclick.training.loop import encoded_steps
from afterclick.training.schedule import Schedule
from benchmarks.peer import peer_of, rows_of
from benchmarks.shops import Deployed
from benchmarks.timing import Row

_PEER_BATCH_SIZES = (256, 1024, 4096, 16384)
_ROUNDS, _SECONDS = 3, 2
_CONFIG = TrainConfig(epochs=100)
_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def on_shop(shop: Deployed) -> Iterator[Row]:
    yield _against_peer(shop.dataset, f"{shop.size} shop")


def on_task(task: Path, _yardstick: Path) -> Iterator[Row]:
    config = load_config(task / "afterclick.yaml")
    with temporary_log(config) as (log, scratch):
        yield _against_peer(build_dataset(log, config.features.spec(), scratch / "features"), task.name)


def _against_peer(dataset: Dataset, name: str) -> Row:
    encoder = Encoder.fit(dataset, min_count=_CONFIG.min_count)
    network, bound = build_model(ModelConfig(), encoder.sizes), encoder.bind(dataset.catalogue())
    peers = {size: _peer_steps(dataset, bound, network, size) for size in _PEER_BATCH_SIZES}
    best = max(peers, key=lambda size: _rate(peers[size]))
    steps = _our_steps(dataset, bound, network)
    rounds = [(_rate(steps), _rate(peers[best])) for _ in range(_ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    device, target = ("GPU", "5×") if _DEVICE.type == "cuda" else ("CPU", "3×")
    return Row(f"Train on the {device}, {name} (peer's batch: {best:,})", "rows/s", ours, theirs, target)


def _rate(steps: Iterator[int]) -> float:
    next(steps)
    started, rows = time.perf_counter(), 0
    while time.perf_counter() - started < _SECONDS:
        rows += next(steps)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return rows / (time.perf_counter() - started)


def _our_steps(dataset: Dataset, encoder: BoundEncoder, network: RankingModel) -> Iterator[int]:
    learner = Learner(network, _CONFIG, _DEVICE)
    schedule = Schedule(dataset.shards("train"), _CONFIG, click_rate=0)
    for passes in encoded_steps(schedule.steps(), encoder, _DEVICE):
        learner.step(passes)
        yield sum(impressions for _, impressions in passes)


def _peer_steps(dataset: Dataset, encoder: BoundEncoder, ours: RankingModel, size: int) -> Iterator[int]:
    """Its rows are already encoded and on the device, and its Adam is the fused one."""
    features = dataset.shards("train")[0].features()
    batch = encoder.batch(features.span(max(0, features.requests - 20_000), features.requests))
    rows = rows_of(batch.to(_DEVICE), dataset.spec.history)
    del batch
    peer = peer_of(ours).to(_DEVICE)
    optimiser = torch.optim.Adam(peer.parameters(), fused=True)
    for chosen in cycle(torch.randperm(len(rows["label"]), device=_DEVICE).split(size)[:-1]):
        optimiser.zero_grad()
        inputs = {name: values[chosen] for name, values in rows.items()}
        binary_cross_entropy(peer(inputs), inputs["label"]).backward()
        optimiser.step()
        yield size

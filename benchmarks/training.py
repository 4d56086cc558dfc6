"""Rows trained a second, data loading included, on one thread or on the GPU."""

import time
from collections.abc import Iterator
from itertools import cycle

import torch
from torch.nn.functional import binary_cross_entropy

from afterclick.models.registry import build_model
from afterclick.training.config import TrainConfig
from afterclick.training.learner import Learner
from afterclick.training.loop import encoded_steps
from afterclick.training.schedule import Schedule
from benchmarks.peer import peer_of, rows_of
from benchmarks.shops import Deployed
from benchmarks.timing import Row

_PEER_BATCH_SIZES = (256, 1024, 4096, 16384)
_SECONDS = 4


def against_peer(shop: Deployed) -> Iterator[Row]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    rates = {size: _rate(_peer_steps(shop, size, device)) for size in _PEER_BATCH_SIZES}
    best = max(rates, key=rates.__getitem__)
    work = (
        f"Train on the {'GPU' if device.type == 'cuda' else 'CPU'}, {shop.size} shop (peer's batch: {best:,})"
    )
    yield Row(
        work, "rows/s", _rate(_our_steps(shop, device)), rates[best], "5×" if device.type == "cuda" else "3×"
    )


def _rate(steps: Iterator[int]) -> float:
    next(steps)
    started, rows = time.perf_counter(), 0
    while time.perf_counter() - started < _SECONDS:
        rows += next(steps)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return rows / (time.perf_counter() - started)


def _our_steps(shop: Deployed, device: torch.device) -> Iterator[int]:
    ranker, config = shop.bundle.ranker, TrainConfig(epochs=100)
    learner = Learner(build_model(ranker.network.config, ranker.encoder.sizes), config, device)
    schedule = Schedule(shop.dataset.shards("train"), config, click_rate=0)
    for passes in encoded_steps(schedule.steps(), ranker.encoder.bind(shop.catalogue), device):
        learner.step(passes)
        yield sum(impressions for _, impressions in passes)


def _peer_steps(shop: Deployed, batch_size: int, device: torch.device) -> Iterator[int]:
    """Its rows are already encoded and on the device, and its Adam is the fused one."""
    ranker, features = shop.bundle.ranker, shop.dataset.shards("train")[0].features()
    batch = ranker.encoder.bind(shop.catalogue).batch(
        features.span(max(0, features.requests - 15_000), features.requests)
    )
    rows = rows_of(batch.to(device), ranker.spec.history)
    peer = peer_of(ranker.network).to(device)
    optimiser = torch.optim.Adam(peer.parameters(), fused=True)
    for chosen in cycle(torch.randperm(len(rows["label"]), device=device).split(batch_size)[:-1]):
        optimiser.zero_grad()
        inputs = {name: values[chosen] for name, values in rows.items()}
        binary_cross_entropy(peer(inputs), inputs["label"]).backward()
        optimiser.step()
        yield batch_size

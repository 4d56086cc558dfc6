"""The training loop. It is plain PyTorch, and runs the same alone, under Ray Train or on a GPU."""

import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from afterclick.features.encoding.encoder import BoundEncoder, Encoder
from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.inference.bundle import CurvePoint
from afterclick.inference.ranker import Ranker
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from afterclick.progress import Progress, silent
from afterclick.storage import Location
from afterclick.training.checkpoint import Checkpoint, TrainingRecord
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU, ahead, staged
from afterclick.training.learner import Learner, Pass
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup
from afterclick.training.schedule import Schedule
from afterclick.training.validation import ValidationSet

_FEWEST_STEPS_BETWEEN_CHECKS = 50  # closer checks differ mostly by noise, which would stop training early
_SMALLEST_STEP = 128


def train(
    dataset: Dataset,
    encoder: Encoder,
    model: ModelConfig,
    config: TrainConfig,
    *,
    device: torch.device = CPU,
    group: ProcessGroup = SINGLE_PROCESS,
    checkpoint_at: Location | None = None,
    progress: Progress = silent,
) -> tuple[Ranker, list[CurvePoint]]:
    """The model that did best on validation data, and the learning curve. Every worker calls it."""
    config = sized_for(dataset, config, group)
    bound = encoder.bind(dataset.catalogue())
    validation = ValidationSet(dataset, bound, device, group)
    schedule = Schedule(dataset.shards("train"), config, validation.click_rate, group)
    torch.manual_seed(config.seed)
    learner = Learner(build_model(model, encoder.sizes), config, device, group)

    run = repr((dataset.summary, dataset.spec, model.pinned(), config, group.size))
    checkpoint = checkpoint_at and Checkpoint(checkpoint_at, hashlib.sha256(run.encode()).hexdigest())
    record = checkpoint.resume(learner) if checkpoint else TrainingRecord()
    started = time.perf_counter() - (record.curve[-1]["seconds"] if record.curve else 0)

    steps = encoded_steps(schedule.steps(learner.steps), bound, device)
    interval = max(
        _FEWEST_STEPS_BETWEEN_CHECKS, math.ceil(schedule.steps_per_epoch / config.checks_per_epoch)
    )
    while learner.steps < schedule.total_steps and len(record.curve) - 1 - record.best < config.patience:
        # Seeded afresh at each check, so that a resumed run draws what an unbroken one would.
        torch.manual_seed(
            int(np.random.default_rng([config.seed, group.rank, learner.steps]).integers(2**63))
        )
        for passes in islice(steps, interval):
            learner.step(passes)
            progress("Training", learner.steps, schedule.total_steps)
        epoch = learner.steps / schedule.steps_per_epoch
        _check(learner, validation, config, record, epoch=epoch, started=started)
        if checkpoint and group.is_main:
            checkpoint.save(learner, record)
    progress("Training", schedule.total_steps, schedule.total_steps)

    network = build_model(model, encoder.sizes)
    network.load_state_dict(record.weights)
    network.eval()
    ranker = Ranker(
        spec=dataset.spec,
        encoder=encoder,
        network=network,
        offset=record.offset,
        calibrated=not dataset.summary.sampled,
    )
    return ranker, record.curve


def sized_for(dataset: Dataset, config: TrainConfig, group: ProcessGroup) -> TrainConfig:
    """A model learns by steps, and a small log would give it too few of the usual size."""
    small_step = sum(shard.impressions for shard in dataset.shards("train")) // _FEWEST_STEPS_BETWEEN_CHECKS
    return replace(config, batch_size=min(config.batch_size, max(_SMALLEST_STEP, small_step // group.size)))


def encoded_steps(
    steps: Iterator[list[Features]], encoder: BoundEncoder, device: torch.device
) -> Iterator[list[Pass]]:
    def encode(passes: list[Features]) -> list[Pass]:
        return [(staged(encoder.batch(features), device), len(features.items)) for features in passes]

    # On a CPU, a second thread would only take turns with the first.
    return map(encode, steps) if device == CPU else ahead(encode, steps)


def _check(
    learner: Learner,
    validation: ValidationSet,
    config: TrainConfig,
    record: TrainingRecord,
    *,
    epoch: float,
    started: float,
) -> None:
    """Validate the averaged weights, and keep them if they are the best so far."""
    network = learner.averaged()
    result = validation.judge(network, config.negative_rate)
    means = learner.take_means()
    point = CurvePoint(
        epoch=round(epoch, 3),
        train_loss=means.pop("train_loss", None),
        validation_auc=result.auc,
        validation_loss=result.loss,
        seconds=time.perf_counter() - started,
        diagnostics=means,
    )
    best_auc = record.curve[record.best]["validation_auc"] if record.curve else None
    record.curve.append(point)
    # Where validation has one class, nothing tells the checks apart, and the latest is kept.
    if result.auc is None or best_auc is None or result.auc > best_auc:
        record.best, record.offset = len(record.curve) - 1, result.offset
        record.weights = {name: weight.to(CPU, copy=True) for name, weight in network.state_dict().items()}

"""The training loop. It is plain PyTorch, and runs the same alone, under Ray Train or on a GPU."""

import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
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
from afterclick.training.lists.stored import RankerData
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup
from afterclick.training.schedule import Schedule
from afterclick.training.validation import ValidationLists, ValidationSet

_FEWEST_STEPS_BETWEEN_CHECKS = 50  # closer checks differ mostly by noise, which would stop training early
_SMALLEST_STEP = 128
_LIST_STEP = 4


def train(
    data: RankerData,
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
    dataset = data.examples
    config, calibrated = sized_for(dataset, config, group), not dataset.summary.sampled
    bound = encoder.bind(dataset.catalogue())
    validation, lists = (
        ValidationSet(data.held_back, bound, device, group),
        ValidationLists(dataset, bound, device, group),
    )
    schedule = Schedule(dataset.shards("train"), config, validation.click_rate, group)
    torch.manual_seed(config.seed)
    learner = Learner(build_model(model, encoder.sizes), config, device, group, calibrated=calibrated)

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
        network, means = learner.averaged(), learner.take_means()
        result = validation.judge(network, config.negative_rate)
        point = CurvePoint(
            epoch=round(learner.steps / schedule.steps_per_epoch, 3),
            train_loss=means.pop("train_loss", None),
            validation_auc=result.auc,
            validation_loss=result.loss,
            list_loss=lists.loss(network),
            seconds=time.perf_counter() - started,
            diagnostics=means,
        )
        if not record.curve or _is_better(point, record.curve[record.best], calibrated):
            record.best, record.offset = len(record.curve), result.offset
            record.weights = {
                name: weight.to(CPU, copy=True) for name, weight in network.state_dict().items()
            }
        record.curve.append(point)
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
        calibrated=calibrated,
    )
    return ranker, record.curve


def sized_for(dataset: Dataset, config: TrainConfig, group: ProcessGroup) -> TrainConfig:
    """A model learns by steps, and a small log would give it too few of the usual size."""
    if dataset.summary.sampled:  # a list has one click in fifty candidates
        config = replace(config, batch_size=_LIST_STEP * config.batch_size)
    small_step = sum(shard.impressions for shard in dataset.shards("train")) // _FEWEST_STEPS_BETWEEN_CHECKS
    return replace(config, batch_size=min(config.batch_size, max(_SMALLEST_STEP, small_step // group.size)))


def encoded_steps(
    steps: Iterator[list[Features]], encoder: BoundEncoder, device: torch.device
) -> Iterator[list[Pass]]:
    def encode(passes: list[Features]) -> list[Pass]:
        return [(staged(encoder.batch(features), device), len(features.items)) for features in passes]

    # On a CPU, a second thread would only take turns with the first.
    return map(encode, steps) if device == CPU else ahead(encode, steps)


def kept_point(curve: list[CurvePoint], *, calibrated: bool) -> CurvePoint:
    """The check whose weights training kept."""
    return reduce(lambda best, point: point if _is_better(point, best, calibrated) else best, curve)


def _is_better(point: CurvePoint, best: CurvePoint, calibrated: bool) -> bool:
    """By AUC on real impressions, or else by the loss on lists. If neither can tell, the latest is kept."""
    loss, best_loss = point.get("list_loss"), best.get("list_loss")
    if not calibrated and loss is not None and best_loss is not None:
        return loss < best_loss
    auc, best_auc = point["validation_auc"], best["validation_auc"]
    return auc is None or best_auc is None or auc > best_auc

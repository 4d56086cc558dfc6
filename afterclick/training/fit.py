"""From a data set to a bundle, in this process."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import torch

from afterclick.data.schema import ALL_SPLITS
from afterclick.errors import InputError
from afterclick.features.catalogue import PADDING_ROW, UNKNOWN_ROW
from afterclick.features.encoding.encoder import Encoder
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import Bundle, BundleInfo, CurvePoint, WarmUpRequest
from afterclick.inference.ranker import Ranker
from afterclick.models.config import ModelConfig
from afterclick.progress import Progress, silent
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU, uses_gpu
from afterclick.training.loop import train
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup
from afterclick.training.profile import profile
from afterclick.training.refit import refit_ranker
from afterclick.training.validation import sample

_WARM_UP_REQUESTS = 8


class Encoders(NamedTuple):
    judged: Encoder  # knows the ids of the training split
    refit: Encoder | None  # knows those of the whole log, and fits the same network


def fit(
    dataset: Dataset,
    model: ModelConfig,
    config: TrainConfig,
    *,
    refit: bool = False,
    recipe: str = "",
    progress: Progress = silent,
) -> Bundle:
    """Train without Ray, and so with one worker whatever `config.workers` is."""
    device = torch.device("cuda") if uses_gpu(config, torch.cuda.device_count()) else CPU
    encoders = fit_encoders(dataset, config, refit=refit)
    return fit_bundle(dataset, encoders, model, config, recipe, device=device, progress=progress)


def fit_encoders(dataset: Dataset, config: TrainConfig, *, refit: bool = False) -> Encoders:
    if not any(shard.impressions for shard in dataset.shards("train")):
        raise InputError("There are no impressions to train on. Move split.validation_from later.")
    own = Encoder.fit(dataset, min_count=config.min_count)
    if not refit:
        return Encoders(own, None)
    wider = Encoder.fit(dataset, min_count=config.min_count, splits=ALL_SPLITS)
    return Encoders(own.in_rows_of(wider), own.with_ids_of(wider))


def fit_bundle(
    dataset: Dataset,
    encoders: Encoders,
    model: ModelConfig,
    config: TrainConfig,
    recipe: str,
    *,
    device: torch.device,
    group: ProcessGroup = SINGLE_PROCESS,
    checkpoint_at: Location | None = None,
    progress: Progress = silent,
) -> Bundle:
    """Every worker calls it."""
    ranker, curve = train(
        dataset,
        encoders.judged,
        model,
        config,
        device=device,
        group=group,
        checkpoint_at=checkpoint_at,
        progress=progress,
    )
    judged = Bundle(ranker, _describe(ranker, curve, dataset, config, recipe))
    if encoders.refit is None:
        return judged
    latest = refit_ranker(
        dataset, ranker, encoders.refit, config, device=device, group=group, progress=progress
    )
    return Bundle(latest, replace(judged.info, trained_until=dataset.summary.last + 1), judged)


def _describe(
    ranker: Ranker, curve: list[CurvePoint], dataset: Dataset, config: TrainConfig, recipe: str
) -> BundleInfo:
    aucs = [point["validation_auc"] for point in curve if point["validation_auc"] is not None]
    return BundleInfo(
        recipe=recipe,
        label=ranker.network.config.title,
        spec=ranker.spec,
        model=asdict(ranker.network.config),
        train=asdict(config),
        calibrated=ranker.calibrated,
        fingerprint=dataset.summary.fingerprint,
        trained_until=dataset.summary.test_from,
        metrics={"validation_auc": max(aucs, default=None)},
        curve=curve,
        warm_up=_warm_up_requests(dataset),
        profile=profile(sample(dataset, "validation")),
    )


def _warm_up_requests(dataset: Dataset) -> list[WarmUpRequest]:
    """The latest training requests of one shard."""
    features, catalogue = next(sample(dataset, "train")), dataset.catalogue()
    requests = []
    for index in np.argsort(features.time, kind="stable")[-_WARM_UP_REQUESTS:]:
        request = features.take(np.array([index]))
        has_trigger = request.trigger[0] not in (PADDING_ROW, UNKNOWN_ROW)
        trigger = catalogue.ids(request.trigger)[0] if has_trigger else None
        requests.append(WarmUpRequest(trigger_id=trigger, candidates=list(catalogue.ids(request.items))))
    return requests

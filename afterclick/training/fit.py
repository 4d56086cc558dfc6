"""From a data set to a bundle, in this process."""

import tempfile
import time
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
from afterclick.objective.config import Objective
from afterclick.progress import Progress, silent
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.retriever import REQUEST_COLUMNS, score_columns
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU, uses_gpu
from afterclick.training.lists.prepare import prepare_ranker_data
from afterclick.training.lists.stored import RankerData
from afterclick.training.loop import kept_point, train
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup
from afterclick.training.profile import profile
from afterclick.training.refit import refit_ranker
from afterclick.training.sales import fit_sales_model
from afterclick.training.validation import sample

_WARM_UP_REQUESTS = 8
DEFAULT_RETRIEVAL = RetrievalConfig()


class Encoders(NamedTuple):
    judged: Encoder  # knows the ids of the training split
    refit: Encoder | None  # knows those of the whole log, and fits the same network


def fit(
    dataset: Dataset,
    model: ModelConfig,
    config: TrainConfig,
    *,
    retrieval: RetrievalConfig = DEFAULT_RETRIEVAL,
    objective: Objective = "clicks",
    refit: bool = False,
    recipe: str = "",
    progress: Progress = silent,
) -> Bundle:
    """Train without Ray, and so with one worker whatever `config.workers` is."""
    device = torch.device("cuda") if uses_gpu(config, torch.cuda.device_count()) else CPU
    encoders = fit_encoders(dataset, config, retrieval, refit=refit)
    with tempfile.TemporaryDirectory(prefix="afterclick-lists-") as scratch:
        folder = Location(scratch)
        return fit_bundle(
            dataset,
            encoders,
            model,
            config,
            retrieval,
            recipe,
            folder,
            objective=objective,
            device=device,
            progress=progress,
        )


def fit_encoders(
    dataset: Dataset, config: TrainConfig, retrieval: RetrievalConfig, *, refit: bool = False
) -> Encoders:
    if not any(shard.impressions for shard in dataset.shards("train")):
        raise InputError("There are no impressions to train on. Move split.validation_from later.")
    own = Encoder.fit(dataset, min_count=config.min_count).with_columns(
        score_columns(retrieval), REQUEST_COLUMNS
    )
    encoders = Encoders(own, None)
    if refit:
        wider = Encoder.fit(dataset, min_count=config.min_count, splits=ALL_SPLITS)
        encoders = Encoders(own.in_rows_of(wider), own.with_ids_of(wider))
    if dataset.summary.sampled and retrieval.lists and "sequence" in retrieval.sources:
        # From lists, an id would learn what its stage's sources miss, which the served sources have caught
        # up with. So single items, brands and users are left to the sources and the dense features.
        return Encoders(encoders.judged.without_ids(), encoders.refit and encoders.refit.without_ids())
    return encoders


def fit_bundle(
    dataset: Dataset,
    encoders: Encoders,
    model: ModelConfig,
    config: TrainConfig,
    retrieval: RetrievalConfig,
    recipe: str,
    folder: Location,
    *,
    objective: Objective,
    device: torch.device,
    group: ProcessGroup = SINGLE_PROCESS,
    checkpoint_at: Location | None = None,
    progress: Progress = silent,
) -> Bundle:
    """Every worker calls it, with the same scratch folder. What an earlier try left whole there is used."""
    refit = encoders.refit is not None
    sales = fit_sales_model(dataset, objective)  # first, as it is quick and may refuse the log
    if group.is_main and not RankerData.open(dataset, folder):
        prepare_ranker_data(
            dataset, retrieval, folder, refit=refit, seed=config.seed, device=device, progress=progress
        )
    while not (data := RankerData.open(dataset, folder)):
        time.sleep(0.2)  # a barrier would time out on a large log
    encoder = encoders.judged.scaled_for(data.examples)
    ranker, curve = train(
        data,
        encoder,
        model,
        config,
        device=device,
        group=group,
        checkpoint_at=checkpoint_at,
        progress=progress,
    )
    ranker = replace(ranker, retriever=data.retriever(refit=False), sales=sales)
    judged = Bundle(ranker, _describe(ranker, curve, dataset, config, recipe))
    if encoders.refit is None:
        return judged
    latest = refit_ranker(
        data,
        ranker,
        encoder.with_ids_of(encoders.refit),
        config,
        device=device,
        group=group,
        progress=progress,
    )
    sales = fit_sales_model(dataset, objective, refit=True)
    latest = replace(latest, retriever=data.retriever(refit=True), sales=sales)
    return Bundle(latest, replace(judged.info, trained_until=dataset.summary.last + 1), judged)


def _describe(
    ranker: Ranker, curve: list[CurvePoint], dataset: Dataset, config: TrainConfig, recipe: str
) -> BundleInfo:
    return BundleInfo(
        recipe=recipe,
        label=ranker.network.config.title + (f" for {ranker.objective}" if ranker.sales else ""),
        spec=ranker.spec,
        model=asdict(ranker.network.config),
        train=asdict(config),
        calibrated=ranker.calibrated,
        fingerprint=dataset.summary.fingerprint,
        trained_until=dataset.summary.test_from,
        metrics={"validation_auc": kept_point(curve, calibrated=ranker.calibrated)["validation_auc"]},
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

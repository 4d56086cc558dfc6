"""Train on Ray Train, which places the workers, connects them, and restarts them when one dies."""

import math
import os
import tempfile
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from afterclick.errors import AfterclickError, InputError
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import BundleInfo, is_complete, publish_bundle, read_info
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from afterclick.objective.config import Objective
from afterclick.progress import Progress, silent
from afterclick.retrieval.config import RetrievalConfig
from afterclick.runtime import is_loopback, ray_session
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.device import uses_gpu
from afterclick.training.export import export
from afterclick.training.fit import DEFAULT_RETRIEVAL, fit_encoders
from afterclick.training.loopback import LoopbackTrainer
from afterclick.training.worker import Job

_RESTARTS = 3
_MOST_THREADS = 4  # a step's matrices are too small to keep more busy
_TOKEN_CPU = 0.01  # what each worker reserves when they outnumber the CPUs, and so take turns

_QUICK_START = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # each stage of starting and stopping waits for one
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process, for a machine that is never drained
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def train_on_ray(
    dataset: Dataset,
    model: ModelConfig,
    config: TrainConfig,
    out: Location,
    settings: Settings,
    progress: Progress = silent,
    *,
    retrieval: RetrievalConfig = DEFAULT_RETRIEVAL,
    objective: Objective = "clicks",
    recipe: str = "",
) -> BundleInfo:
    """Write a bundle to `out`, a folder of this run alone: a second call with it resumes the first."""
    if is_complete(out):
        return read_info(out)
    job = Job(
        dataset=dataset.location,
        model=model,
        config=config,
        retrieval=retrieval,
        objective=objective,
        recipe=recipe,
        out=out,
    )
    job.refusal.delete()
    job.trained.delete()
    encoders = fit_encoders(dataset, config, retrieval, refit=dataset.summary.refit)
    untrained = build_model(model, encoders.judged.sizes)  # a faulty class fails before any worker starts
    for file, encoder in zip(job.encoders, encoders, strict=True):
        file.write_bytes(encoder.to_bytes() if encoder else b"")
    with ray_session(settings), tempfile.TemporaryDirectory(prefix="afterclick-train-") as folder:
        finished = _started(_trainer(job, folder))
        # This takes seconds and needs no trained weights, so it is done while they are learnt.
        onnx = export(untrained)
        _watch(finished, job, progress)
    if job.refusal.exists():
        raise InputError(job.refusal.read_json())
    publish_bundle(job.trained, out, onnx=onnx)
    job.scratch.delete()
    return read_info(out)


def _trainer(job: Job, folder: str) -> TorchTrainer:
    one_machine = all(is_loopback(node["NodeManagerAddress"]) for node in ray.nodes())
    if one_machine:
        os.environ.update(_QUICK_START | os.environ)
    cpus, use_gpu = _share_of_machine(job.config) if one_machine else _share_of_cluster(job.config)
    filesystem, path = job.scratch.resolve()
    trainer = partial(LoopbackTrainer, folder=folder) if one_machine else TorchTrainer
    return trainer(
        # Threads spin as they wait for each other: with one on every core, any other work stalls them.
        lambda: job.run(threads=math.ceil(cpus / 2)),
        scaling_config=ScalingConfig(
            num_workers=job.config.workers, use_gpu=use_gpu, resources_per_worker={"CPU": cpus}
        ),
        run_config=RunConfig(
            name="ray",
            storage_path=path,
            storage_filesystem=filesystem,
            failure_config=FailureConfig(max_failures=_RESTARTS),
        ),
    )


def _share_of_machine(config: TrainConfig) -> tuple[float, bool]:
    """Each worker's CPUs, and whether it gets a GPU."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores = [int(node.get("CPU", 0)) for node in nodes]
    fitting = (n for n in range(1, _MOST_THREADS + 1) if sum(c // n for c in cores) >= config.workers)
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    return max(fitting, default=_TOKEN_CPU), uses_gpu(config, gpus, needed=config.workers)


def _share_of_cluster(config: TrainConfig) -> tuple[float, bool]:
    """The same on a cluster, whose autoscaler adds the GPUs that are insisted on."""
    gpus = int(ray.cluster_resources().get("GPU", 0))
    return 1, config.gpu is True or uses_gpu(config, gpus, needed=config.workers)


def _started(trainer: TorchTrainer) -> Future[None]:
    finished: Future[None] = Future()

    def run() -> None:
        try:
            trainer.fit()
            finished.set_result(None)
        except Exception as error:
            finished.set_exception(error)

    # On the main thread, Ray would take over Ctrl-C and turn it into a successful exit.
    threading.Thread(target=run, name="ray-train", daemon=True).start()
    return finished


def _watch(finished: Future[None], job: Job, progress: Progress) -> None:
    while not wait([finished], timeout=0.5).done:
        with suppress(FileNotFoundError):
            progress(*job.progress.read_json())
    try:
        finished.result()
    except TrainingFailedError as error:
        raise AfterclickError(f"Training failed after {_RESTARTS} restarts. {error}") from error
    progress("Training", 1, 1)

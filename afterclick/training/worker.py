"""What each Ray Train worker does. Workers and the launcher talk through files beside the bundle."""

import math
import time
from dataclasses import dataclass

import ray.train.torch
import torch

from afterclick.errors import InputError
from afterclick.features.encoding.encoder import Encoder
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import save_bundle
from afterclick.models.config import ModelConfig
from afterclick.objective.config import Objective
from afterclick.progress import silent
from afterclick.retrieval.config import RetrievalConfig
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.fit import Encoders, fit_bundle
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup


@dataclass(frozen=True, kw_only=True)
class Job:
    dataset: Location
    model: ModelConfig
    config: TrainConfig
    retrieval: RetrievalConfig
    objective: Objective
    recipe: str
    out: Location

    @property
    def scratch(self) -> Location:
        return self.out / "scratch"

    @property
    def encoders(self) -> list[Location]:
        """One for each field of `Encoders`, empty where that is None."""
        return [self.scratch / f"{name}-encoder.bin" for name in Encoders._fields]

    @property
    def checkpoint(self) -> Location:
        return self.scratch / "checkpoint.safetensors"

    @property
    def progress(self) -> Location:
        return self.scratch / "progress.json"

    @property
    def trained(self) -> Location:
        """The bundle, less its exported network."""
        return self.scratch / "trained"

    @property
    def refusal(self) -> Location:
        return self.scratch / "refusal.json"

    def run(self, threads: int) -> None:
        torch.set_num_threads(threads)
        group = ProcessGroup.current() if self.config.workers > 1 else SINGLE_PROCESS
        dataset = Dataset.open(self.dataset)
        judged, refit = (file.read_bytes() for file in self.encoders)
        try:
            bundle = fit_bundle(
                dataset,
                Encoders(Encoder.from_bytes(judged), Encoder.from_bytes(refit) if refit else None),
                self.model,
                self.config,
                self.retrieval,
                self.recipe,
                self.scratch / "lists",
                objective=self.objective,
                device=ray.train.torch.get_device(),
                group=group,
                checkpoint_at=self.checkpoint,
                progress=_ProgressFile(self.progress) if group.is_main else silent,
            )
        except InputError as error:
            # Raising it would make Ray restart the workers, only to fail again.
            self.refusal.write_json(str(error))
            return
        if group.is_main:
            save_bundle(bundle, self.trained)


class _ProgressFile:
    def __init__(self, location: Location) -> None:
        self._location, self._written = location, -math.inf

    def __call__(self, what: str, done: int, total: int) -> None:
        if time.monotonic() - self._written >= 1:
            self._location.write_json([what, done, total])
            self._written = time.monotonic()

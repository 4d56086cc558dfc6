"""Train many models on features that are built once. Finished runs are kept, so a comparison can resume."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import torch
from joblib import Parallel, delayed

from afterclick.config.root import Config
from afterclick.data.prepare import temporary_log
from afterclick.data.schema import SPLITS
from afterclick.errors import InputError
from afterclick.evaluation.compare.baselines import BASELINES, Scoring
from afterclick.evaluation.compare.table import ModelComparison, Trial
from afterclick.evaluation.compare.variants import Variant
from afterclick.evaluation.lists.measure import measure_lists
from afterclick.evaluation.scoring import outcomes, summarise
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset, Layout
from afterclick.inference.bundle import CurvePoint
from afterclick.inference.ranker import Scorer
from afterclick.metrics import auc
from afterclick.progress import Progress, silent
from afterclick.storage import Location
from afterclick.training.fit import fit
from afterclick.training.loop import kept_point
from afterclick.training.validation import sample


def compare(
    variants: Sequence[Variant],
    folder: Location,
    *,
    seeds: int,
    baseline: str | None = None,
    jobs: int = 1,
    restart: bool = False,
    progress: Progress = silent,
) -> ModelComparison:
    """Seeds count up from the config's. `restart` discards the features and runs that `folder` has kept."""
    names = [variant.name for variant in variants]
    baseline = baseline or ("dmin" if "dmin" in names else names[0])
    if baseline not in names:
        raise InputError(f"The baseline {baseline!r} is not among the models: {', '.join(names)}.")
    datasets: dict[str, Dataset] = {}
    trials = []
    for variant in variants:
        source = variant.config.model_dump_json(include={"data", "split", "features"})
        if source not in datasets:
            datasets[source] = _dataset(variant.config, folder, restart, progress)
        # Popularity has no randomness for a second seed to change.
        for seed in range(1 if variant.baseline == "popularity" else seeds):
            trials.append(_Trial(variant, variant.config.train.seed + seed, datasets[source].location))

    waiting = list({trial.result: trial for trial in trials if not trial.result.exists()}.values())
    for done, _ in enumerate(_run_all(waiting, jobs, progress), start=1):
        progress("Runs", done, len(waiting))
    runs: dict[str, list[Trial]] = {name: [] for name in names}
    for trial in trials:
        runs[trial.variant.name].append(Trial.model_validate_json(trial.result.read_bytes()))
    return ModelComparison.of(runs, baseline, sampled=any(d.summary.sampled for d in datasets.values()))


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr((version("afterclick"), *inputs)).encode()).hexdigest()[:16]


def _dataset(config: Config, folder: Location, restart: bool, progress: Progress) -> Dataset:
    """The log is read each time, because only its content says whether the kept features still match it."""
    spec = config.features.spec()
    with temporary_log(config) as (log, _):
        location = folder / _digest(log.summary, spec, config.data)
        if restart or not Layout(location).manifest.exists():
            location.delete()
            build_dataset(log, spec, location, progress=progress)
    dataset = Dataset.open(location)
    for split in SPLITS:
        if not any(shard.impressions for shard in dataset.shards(split)):
            raise InputError(f"The {split} split has no impressions. Change the split.")
    return dataset


@dataclass(frozen=True)
class _Trial:
    variant: Variant
    seed: int
    dataset: Location

    @property
    def result(self) -> Location:
        config = self.variant.config
        trained = self.variant.baseline or (
            config.model.pinned(),
            replace(config.train, seed=0),
            config.retrieval,
            config.objective,
        )
        return self.dataset / "runs" / f"{_digest(trained, self.seed)}.json"

    def run(self, progress: Progress = silent) -> None:
        dataset = Dataset.open(self.dataset)
        started = time.perf_counter()
        score, curve, scorer = self._train(dataset, progress)
        train_seconds = time.perf_counter() - started

        tables, scores, score_seconds = [], [], 0.0
        for index, features in enumerate(s.features() for s in dataset.shards("test") if s.impressions):
            started = time.perf_counter()
            scores.append(score(features))
            score_seconds += time.perf_counter() - started
            tables.append(outcomes(features, index))
        run = Trial(
            seed=self.seed,
            test=summarise(pa.concat_tables(tables), np.concatenate(scores)),
            validation_auc=_validation_auc(dataset, score, curve),
            train_seconds=train_seconds,
            score_seconds=score_seconds,
            curve=[dict(point) for point in curve],
            lists=measure_lists(scorer, dataset, with_sources=False).lists if scorer else None,
        )
        self.result.write_bytes(run.model_dump_json().encode())

    def _train(self, dataset: Dataset, progress: Progress) -> tuple[Scoring, list[CurvePoint], Scorer | None]:
        if self.variant.baseline:
            return BASELINES[self.variant.baseline](dataset, self.seed, torch.get_num_threads()), [], None
        config, name = self.variant.config, f"{self.variant.name}, seed {self.seed}"
        bundle = fit(
            dataset,
            config.model,
            replace(config.train, seed=self.seed),
            retrieval=config.retrieval,
            objective=config.objective,
            progress=lambda _, done, total: progress(name, done, total),
        )
        scorer = bundle.ranker.bind(dataset.catalogue())
        return lambda features: scorer.score(features).click, bundle.info.curve, scorer


def _validation_auc(dataset: Dataset, score: Scoring, curve: list[CurvePoint]) -> float | None:
    if curve:  # a finished model's retrieval has learnt from the validation split
        return kept_point(curve, calibrated=not dataset.summary.sampled)["validation_auc"]
    scored = [(features.clicked, score(features)) for features in sample(dataset, "validation")]
    return auc(*map(np.concatenate, zip(*scored, strict=True)))


def _run_all(trials: list[_Trial], jobs: int, progress: Progress) -> Iterator[None]:
    """Yields as each ends. joblib shares out the cores, and ends its processes on an error or Ctrl-C."""
    watched = progress if jobs == 1 else silent
    yield from Parallel(jobs, return_as="generator_unordered")(delayed(t.run)(watched) for t in trials)

"""How often the gate passes a retrain that is as good as the live model, and one that is clearly worse.

    python -m benchmarks.gate CONFIG... [--parts 1 10 50]

A log's users are dealt into `parts` shops. Each shop trains a few seeds on the same data, so no retrain has
the help of being fresher, and every seed is judged as a retrain of every other.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from statistics import mean

import duckdb
import numpy as np

from afterclick.config.load import load_config
from afterclick.config.root import Config
from afterclick.data.log import Log
from afterclick.data.prepare import temporary_log
from afterclick.evaluation.evaluate import evaluate
from afterclick.evaluation.gate import decide
from afterclick.evaluation.results import Evaluation
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset, Layout, Shard
from afterclick.inference.bundle import Bundle, publish_bundle, save_bundle
from afterclick.retrieval.config import RetrievalConfig
from afterclick.storage import Location
from afterclick.training.fit import fit

EQUAL, WORSE = "equal", "worse"
CLEARLY_WORSE = 0.03  # of test AUC, against the mean of the shop's equal models
SHUFFLED_SHARES = (0.9, 1.0)  # of the training labels, for the worse models
BLIND = RetrievalConfig(sources=("trending",), candidates=20)  # for one more, where lists are judged


def trials(path: Path, parts: int, shops: int, seeds: int, salt: str) -> Iterator[tuple[str, Evaluation]]:
    """Shops whose first model the gate would refuse are left out, as they have nothing to retrain."""
    for shop in range(min(parts, shops)):
        with tempfile.TemporaryDirectory() as folder:
            config = _shop(
                path, Path(folder) / "events.parquet", f"hash(user_id, '{salt}') % {parts} = {shop}"
            )
            with temporary_log(config) as (log, scratch):
                yield from _trials(config, log, scratch, seeds)


def _shop(path: Path, sample: Path, chosen: str) -> Config:
    config = load_config(path, [])
    duckdb.read_parquet(config.data.events[0].path).filter(chosen).write_parquet(str(sample))
    return load_config(path, [f"data.events={sample}", "split={}"])


def _trials(config: Config, log: Log, scratch: Location, seeds: int) -> Iterator[tuple[str, Evaluation]]:
    dataset = build_dataset(log, config.features.spec(), scratch / "dataset")

    def trained(
        name: str, data: Dataset, seed: int, retrieval: RetrievalConfig = config.retrieval
    ) -> Location:
        bundle: Bundle = fit(
            data, config.model, replace(config.train, seed=seed), retrieval=retrieval, refit=True
        )
        save_bundle(bundle, scratch / name)
        return scratch / name

    def judged(model: Location, champion: Location | None) -> Evaluation:
        return evaluate(log, dataset, model, champion, scratch / "evaluation")

    models = [trained(f"seed-{seed}", dataset, seed) for seed in range(seeds)]
    live, aucs = {}, []
    for model in models:
        first = judged(model, None)
        aucs.append(first.test.auc or 0.5)
        if decide(first, config.gate).passed:
            live[model] = scratch / f"live-{model.name}"
            publish_bundle(model, live[model], {"test": first.test.model_dump()})
    for champion, retrain in permutations(models, 2):
        if champion in live:
            yield EQUAL, judged(retrain, live[champion])
    for share in SHUFFLED_SHARES if live else ():
        broken = trained(f"shuffled-{share}", _shuffled(dataset, scratch / "shuffled", share), seeds)
        for champion in live.values():
            evaluation = judged(broken, champion)
            if (evaluation.test.auc or 0.5) < mean(aucs) - CLEARLY_WORSE:
                yield WORSE, evaluation
    if live and first.lists and not first.lists.inconclusive:
        blind = trained("blind", dataset, seeds, BLIND)
        yield from ((WORSE, judged(blind, champion)) for champion in live.values())


def _shuffled(dataset: Dataset, folder: Location, share: float) -> Dataset:
    """As after a broken join: this share of the training labels belong to other impressions."""
    random, shards = np.random.default_rng(0), list[Shard]()
    for shard in dataset.all_shards:
        if shard.split == "train":
            features, ids = shard.features(), shard.ids()
            moved = random.random(shard.impressions) < share
            clicked = np.where(moved, random.permutation(features.clicked), features.clicked)
            shard = replace(shard, location=Layout(folder).shard("train", shard.location.name))
            shard.save(replace(features, clicked=clicked), ids)
        shards.append(shard)
    return replace(dataset, all_shards=tuple(shards))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+", help="each names one Parquet file of events")
    parser.add_argument("--parts", type=int, nargs="+", default=[1, 10, 50])
    parser.add_argument("--shops", type=int, default=10, help="the most to use of each size")
    parser.add_argument("--salt", default="", help="deals the users differently")
    given = parser.parse_args()
    print("| Log | Users | Test clicks | Equal retrains passed | Worse retrains passed | Their AUC loss |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in given.configs:
        gate = load_config(path, []).gate
        for parts in given.parts:
            found = list(trials(path, parts, given.shops, 5 if parts == 1 else 3, given.salt))
            equal, worse = ([each for kind, each in found if kind == wanted] for wanted in (EQUAL, WORSE))
            passed = [
                f"{sum(decide(each, gate, is_retrain=True).passed for each in kind)} of {len(kind)}"
                for kind in (equal, worse)
            ]
            losses = [
                -each.champion.difference.value
                for each in worse
                if each.champion and each.champion.difference
            ]
            clicks = mean(each.test.clicks for each in equal) if equal else 0
            span = f"{min(losses):.2f} to {max(losses):.2f}" if losses else ""
            print(
                f"| {path.parent.name} | {1 / parts:.0%} | {clicks:,.0f} | {' | '.join(passed)} | {span} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

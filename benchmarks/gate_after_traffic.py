"""Whether the gate still passes a better model, and an equal retrain, once the champion has shaped the log.

    python -m benchmarks.gate_after_traffic [--requests 30000] [--days 30] [--own-candidates]

A weak champion serves the simulated shop. Then a better recipe trains several seeds on the files and the
server's log. Each is judged as a challenger of that champion, and as a retrain of every other seed.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.data.log import Log
from afterclick.evaluation.evaluate import evaluate
from afterclick.evaluation.gate import decide
from afterclick.evaluation.lists.cases import held_out_targets, sample_cases
from afterclick.evaluation.lists.replay import Replay, model_of
from afterclick.evaluation.results import Decision
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import bundle_location, judged_part, load_bundle, publish_bundle, save_bundle
from afterclick.progress import silent
from afterclick.settings import Settings
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import NO_ITEM, Shop
from afterclick.simulation.visits import LIST_LENGTH
from afterclick.storage import Location
from afterclick.training.export import export
from afterclick.training.fit import fit
from tests.support.server import in_process
from tests.support.trained import run_steps

WEAK = ("model.name=wdl", "model.counts=false", "gate.enabled=false")


def true_ctr(shop: Shop, dataset: Dataset, bundle: Location) -> float:
    """Of a model's retrieved lists for a sample of the test's shoppers, by the shop's own formula."""
    model = model_of(load_bundle(judged_part(bundle)).ranker.bind(dataset.catalogue()), dataset, bundle.name)
    cases = sample_cases(held_out_targets(dataset), dataset, model.catalogue, 500)
    chances = []
    for case, items in Replay(dataset, cases).lists(model, cases).items():
        rows = np.array([int(item[1:]) for item in items[:LIST_LENGTH]])
        user, trigger = (
            int((case.user_id or "")[1:]),
            int(case.triggers[-1][1:]) if case.triggers else NO_ITEM,
        )
        asked = map(np.array, (user, trigger, rows, case.time, range(len(rows))))
        chances.append(shop.click_probability(*asked).mean())
    return float(np.mean(chances))


def summary(title: str, decisions: list[Decision]) -> None:
    print(f"{title}: {sum(each.passed for each in decisions)} of {len(decisions)} passed")
    print(f"  lists: {next(check.detail for check in decisions[0].checks if check.name == 'lists')}")
    refusals = Counter(check.name for each in decisions for check in each.checks if check.passed is False)
    if refusals:
        print(f"  refused by: {dict(refusals)}")


def measure(folder: Path, given: argparse.Namespace) -> None:
    shop, settings = Shop(users=given.users, items=given.items), Settings.from_environment(folder / "home")
    path = write_log(shop, folder / "shop", requests=given.requests // 2)
    first = run_steps(load_config(path, [*given.set, *WEAK]), settings)
    champion = bundle_location(settings, first.challengers[0].version)
    with in_process(settings) as client:
        send_shoppers(
            shop, client, requests=given.requests, days=given.days, retrieve=not given.own_candidates
        )

    config, run = load_config(path, [*given.set, "deploy.strategy=none"]), Run.new(settings)
    steps.validate(run, config, silent, retrain=False)
    steps.features(run, silent)
    log, dataset, out = Log.open(run.log), Dataset.open(run.challengers[0].dataset), run.folder / "trials"

    seeds, challenges, onnx = [out / f"seed-{seed}" for seed in range(given.seeds)], [], None
    for seed, model in enumerate(seeds):
        train, trained = replace(config.train, seed=seed), out / f"trained-{seed}"
        bundle = fit(dataset, config.model, train, retrieval=config.retrieval, refit=True)
        onnx = onnx or export(bundle.ranker.network)
        save_bundle(bundle, trained / "plain")
        publish_bundle(trained / "plain", trained / "exported", onnx=onnx)
        evaluation = evaluate(log, dataset, trained / "exported", champion, out / "evaluation")
        challenges.append(decide(evaluation, config.gate))
        publish_bundle(trained / "exported", model, {"test": evaluation.test.model_dump()})
    retrains = [
        decide(evaluate(log, dataset, new, live, out / "evaluation"), config.gate, is_retrain=True)
        for live, new in permutations(seeds, 2)
    ]

    before, *after = (f"{true_ctr(shop, dataset, model):.1%}" for model in (champion, *seeds))
    print(f"True CTR of retrieved lists: champion {before}, challengers {', '.join(after)}")
    summary("Challengers", challenges)
    summary("Equal retrains", retrains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--requests", type=int, default=30_000, help="to the server; the files hold half as many"
    )
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--users", type=int, default=2000)
    parser.add_argument("--items", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 11), help="5 give 20 retrains")
    parser.add_argument("--own-candidates", action="store_true", help="the shop sends its own candidates")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `run`")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), parser.parse_args())


if __name__ == "__main__":
    main()

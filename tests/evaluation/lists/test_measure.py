from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from afterclick.config.gate import GateConfig
from afterclick.config.load import load_config
from afterclick.data.prepare import temporary_log
from afterclick.evaluation.evaluate import evaluate
from afterclick.evaluation.gate import decide
from afterclick.features.offline.build import build_dataset
from afterclick.inference.bundle import save_bundle
from afterclick.models.config import ModelConfig
from afterclick.retrieval.config import RetrievalConfig
from afterclick.training.config import TrainConfig
from afterclick.training.fit import fit

ITEMS = 300


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """In a log of clicks in which each item leads to one of the next two."""
    folder, random = tmp_path_factory.mktemp("chain"), np.random.default_rng(0)
    paths = (random.integers(ITEMS, size=(800, 1)) + random.integers(1, 3, (800, 5)).cumsum(axis=1)) % ITEMS
    start = pd.Timestamp("2025-01-01", tz="UTC")
    clicks = [
        (start + pd.Timedelta(minutes=10 * user + step), "click", f"u{user}", f"i{item}")
        for (user, step), item in np.ndenumerate(paths)
    ]
    pd.DataFrame(clicks, columns=["timestamp", "event", "user_id", "item_id"]).to_parquet(
        folder / "e.parquet"
    )
    items = pd.DataFrame({"item_id": f"i{n}", "title": f"Thing {n}"} for n in range(ITEMS))
    items.to_parquet(folder / "i.parquet")
    (folder / "afterclick.yaml").write_text("data: {events: e.parquet, items: i.parquet}")
    config = load_config(folder / "afterclick.yaml", [])

    with temporary_log(config) as (log, scratch):
        dataset = build_dataset(log, config.features.spec(), scratch / "dataset")
        train = TrainConfig(epochs=2, batch_size=512, gpu=False)
        for name, retrieval in {
            "good": RetrievalConfig(sources=("covisitation", "trending"), candidates=30),
            "blind": RetrievalConfig(sources=("trending",), candidates=20),
        }.items():
            bundle = fit(dataset, ModelConfig(name="wdl"), train, retrieval=retrieval)
            save_bundle(bundle, scratch / name)
        later = replace(bundle.info, trained_until=(dataset.summary.test_from + dataset.summary.last) // 2)
        save_bundle(replace(bundle, info=later), scratch / "fresher")
        yield lambda model, champion: evaluate(
            log, dataset, scratch / model, scratch / champion, scratch / "out"
        )


def check_on_lists(evaluation):
    return next(check for check in decide(evaluation, GateConfig()).checks if check.name == "lists")


def test_lists_that_follow_the_trigger_pass(judge):
    evaluation = judge("good", "fresher")
    lists = evaluation.lists
    assert check_on_lists(evaluation).passed
    assert lists.hit > 0.85 and lists.variety > 0.5 and lists.coverage > 200
    assert lists.baselines["bestsellers"].hit < 0.15 < 0.85 < lists.baselines["co_counts"].hit
    assert lists.baselines["champion"].cases == pytest.approx(lists.cases / 2, rel=0.15)
    assert lists.baselines["champion"].hit_difference.low > 0.5

    covisitation, trending, together = evaluation.sources
    assert together.recall >= covisitation.unique > 0.6 > trending.recall
    assert together.shown == 1
    for example in evaluation.example_lists:
        number = int(example.trigger.removeprefix("Thing "))
        assert f"Thing {(number + 1) % ITEMS}" in example.items


def test_lists_that_ignore_the_trigger_are_refused(judge):
    evaluation = judge("blind", "good")
    check = check_on_lists(evaluation)
    assert check.passed is False
    assert "co-counts (hit -0." in check.detail and "good (hit -0." in check.detail
    assert evaluation.lists.variety < 0.1

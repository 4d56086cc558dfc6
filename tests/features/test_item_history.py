import random

import numpy as np
import pytest

from afterclick.clock import HOUR, to_datetime, wall_clock
from afterclick.evaluation.lists.baselines import baseline_lists
from afterclick.evaluation.lists.cases import held_out_targets, sample_cases
from afterclick.evaluation.lists.replay import Replay
from afterclick.features.keys import key_of, keys_of
from afterclick.features.spec import FeatureSpec
from afterclick.inference.candidates import Model
from afterclick.training.lists.sampling import ListSampler
from afterclick.training.lists.targets import Targets
from tests.support.files import write
from tests.support.logs import START
from tests.support.retrieval import IDS, Retrieval, dataset_of, planted_groups, visit_events

_chance = random.Random(0)
ROWS = [
    {
        "item_id": item_id,
        "timestamp": START + hour * HOUR,
        "price": _chance.randint(1, 3),
        "category": _chance.choice("abc"),
        "available": hour == 0 or _chance.random() < 0.6,
    }
    for item_id in IDS
    for hour in [0, *sorted(_chance.sample(range(1, 300), 5))]
]


def row_at(item_id, instant):
    return [row for row in ROWS if row["item_id"] == item_id and row["timestamp"] <= max(instant, START)][-1]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    not_yet = {**ROWS[0], "timestamp": wall_clock() + 3 * HOUR, "price": 100}
    rows = [row | {"timestamp": to_datetime(row["timestamp"])} for row in [not_yet, *ROWS[::-1]]]
    items = f"data.items={write(folder / 'dated.parquet', rows)}"
    return dataset_of(folder, visit_events(planted_groups(300), users=20), overrides=[items])


def test_a_row_holds_from_its_timestamp_until_the_items_next(dataset):
    catalogue = dataset.catalogue()
    for instant in [START, *(row["timestamp"] - early for row in ROWS[1:12] for early in (0, 1)), 2**61]:
        then, rows = catalogue.at(max(instant, START)), [row_at(item_id, instant) for item_id in IDS]
        items = then.describe(keys_of(IDS), "category")
        assert items.price.tolist() == [row["price"] for row in rows]
        assert items.attribute.tolist() == [key_of(row["category"]) for row in rows]
        assert then.retrievable[items.row].tolist() == [row["available"] for row in rows]


def test_a_requests_features_have_the_price_of_its_time(dataset):
    (shard,) = dataset.shards("train")
    features, item_ids = shard.features(), shard.ids()["item_id"].to_pylist()
    times = np.repeat(features.time, np.diff(features.offsets))
    prices = [row_at(item_id, time)["price"] for item_id, time in zip(item_ids, times, strict=True)]
    assert len(set(zip(prices, features.column("price").tolist(), strict=True))) == 3


def test_the_ranker_learns_from_lists_of_what_was_on_sale(dataset):
    catalogue, sampler = dataset.catalogue(), ListSampler(dataset, Targets.of(dataset), seed=0)
    trained = Retrieval.trained_on(dataset, candidates=30, sources=("trending",)).retriever
    lists = sampler.lists(sampler.usable(), trained.bind(catalogue, dataset.spec))
    times = np.repeat(lists.time, np.diff(lists.offsets))
    shown = set(zip(catalogue.ids(lists.items), times.tolist(), strict=True))
    assert all(row_at(*pair)["available"] for pair in random.Random(0).sample(sorted(shown), 2000))
    assert {item_id for item_id, _ in shown} == set(IDS)
    assert np.add.reduceat(lists.clicked, lists.offsets[:-1]).all()


def test_the_gate_asks_for_what_was_on_sale(dataset):
    catalogue = dataset.catalogue()
    cases = sample_cases(held_out_targets(dataset), dataset, catalogue)
    replayed = Replay(dataset, cases).lists(Model("passthrough", FeatureSpec(), catalogue, None), cases)
    counted = baseline_lists(dataset, catalogue, [c.triggers for c in cases], [c.time for c in cases])
    asked = [
        (item_id, case.time)
        for case, baseline in zip(cases, counted["co_counts"], strict=True)
        for item_id in (*case.targets, *replayed[case], *baseline)
    ]
    assert all(row_at(*pair)["available"] for pair in set(asked))
    assert not catalogue.retrievable[catalogue.rows([item_id for item_id, _ in asked])].all()

"""Numbers, lists and vectors, from files to a trained model, through HTTP and into the next training."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from afterclick import notebook
from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import parse_config
from afterclick.config.root import Config
from afterclick.db.database import open_database
from afterclick.eventlog.requests import recorded_scores
from afterclick.features.offline.dataset import Dataset
from afterclick.inference import candidates
from afterclick.inference.bundle import bundle_location, load_bundle
from afterclick.metrics import auc
from afterclick.online.catalogue import update_catalogue
from afterclick.progress import silent
from afterclick.settings import Settings
from tests.support.files import START, as_json_lines, write
from tests.support.server import eventually, in_process, rank, send
from tests.support.trained import run_steps
from tests.support.typed_shop import CAUSES, LENGTH, TYPES, write_typed_shop

REQUESTS_PER_CAUSE = 260
END = START + timedelta(minutes=REQUESTS_PER_CAUSE * len(CAUSES))
NOW = END + timedelta(minutes=1)
CONTEXT = {"rating": 2023.25, "tags": ["group 3", 7], "photo": np.linspace(-1, 1, LENGTH).tolist()}
ITEMS = [f"i{number}-0" for number in range(len(CAUSES))]


class Shop(NamedTuple):
    config: Config
    settings: Settings
    run: Run

    @property
    def dataset(self):
        return Dataset.open(self.run.challengers[0].dataset)

    @property
    def bundle(self):
        return load_bundle(bundle_location(self.settings, "v1"))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    config = parse_config(
        {
            "data": write_typed_shop(folder, REQUESTS_PER_CAUSE),
            "split": {
                "validation_from": START + 0.72 * (END - START),
                "test_from": START + 0.8 * (END - START),
            },
            "features": {f"{place}_columns": TYPES for place in ("item", "user")}
            | {"context_columns": TYPES | {"scenario": "category"}},
            "retrieval": {"sources": ["trending"], "lists": 0},
            "model": {"name": "wdl"},
            "train": {"min_count": 10},
            "gate": {"enabled": False},
        }
    )
    settings = Settings.from_environment(folder / "home")
    return Shop(config, settings, run_steps(config, settings))


@pytest.fixture(scope="module")
def client(shop):
    with in_process(shop.settings) as client:
        yield client


def auc_by_cause(bundle, dataset):
    (shard,) = dataset.shards("test")
    features = shard.features()
    scores = bundle.ranker.bind(dataset.catalogue()).score(features).click
    causes = np.array([int(name[1:]) % len(CAUSES) for name in shard.ids()["request_id"].to_pylist()])
    return {cause: auc(features.clicked[causes == n], scores[causes == n]) for n, cause in enumerate(CAUSES)}


def scores(reply):
    return {item["item_id"]: item["score"] for item in reply["items"]}


def test_each_type_in_each_place_raises_auc(shop, tmp_path):
    plain = parse_config(shop.config.model_dump(mode="json", exclude={"features"}, exclude_defaults=True))
    dataset = notebook.prepare(plain, tmp_path)

    without, typed = (
        auc_by_cause(notebook.train(plain, dataset), dataset),
        auc_by_cause(shop.bundle, shop.dataset),
    )

    print(*(f"{cause}: {without[cause]:.2f} to {typed[cause]:.2f}" for cause in CAUSES), sep="\n")
    assert [cause for cause in CAUSES if not without[cause] < 0.7 < 0.75 < typed[cause]] == []


@pytest.mark.parametrize("context", [CONTEXT, {"rating": "2021", "tags": "group 1|x", "photo": []}, {}])
def test_served_scores_equal_offline_ones(shop, client, context):
    bundle = shop.bundle
    assert bundle.ranker.onnx
    on_pytorch = replace(bundle, ranker=replace(bundle.ranker, onnx=None))
    for number, (whose, _) in enumerate(CAUSES):
        asked = {"user_id": f"u{number}", "trigger_id": f"trigger{number}", "scenario": str(number)}
        if whose in ("user", "like trigger", "like clicks"):
            items = [*ITEMS, "unknown"]
            served = scores(
                rank(client, **asked, candidates=items, context=context, timestamp=NOW.isoformat())
            )
            frame = pd.DataFrame([{**asked, **context, "item_id": item, "timestamp": NOW} for item in items])
            offline = notebook.score(on_pytorch, shop.dataset, frame)
            assert [served[item] for item in items] == pytest.approx(offline.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("context", "detail"),
    [
        (
            {"photo": [1, 2]},
            f"context.photo: has a length of 2, and the model learnt from vectors of {LENGTH}.",
        ),
        ({"photo": ["red"] * LENGTH}, "context.photo: is not a list of numbers."),
        ({"scenario": ["cart"]}, "context.scenario: is an array, and the model reads it as one category."),
        ({"rating": "high"}, "context.rating: is not a number."),
        ({"rating": [1]}, "context.rating: is not a number."),
        ({"tags": [["a"]]}, "context.tags: Input should be a finite number, text of at most 256"),
        ({"other": [0] * 4097}, "context.other: Input should be"),
        (
            {"a": 1, "tags": ["x" * 250] * 400},
            "context: its values have over 100,000 characters in all, and tags",
        ),
    ],
)
def test_a_value_that_cannot_be_used_is_refused_by_name(client, context, detail):
    response = client.post("/v1/rank", json={"user_id": "u1", "candidates": ITEMS, "context": context})
    assert (response.status_code, response.json()["detail"][: len(detail)]) == (422, detail)


def test_an_item_added_after_training_is_scored_by_its_columns(shop, client, tmp_path):
    added = [{"item_id": "good", "tags": ["group 1", "never seen"]}, {"item_id": "bad", "tags": "group 0"}]
    update_catalogue(shop.settings, write(tmp_path / "added.jsonl", as_json_lines(added)))

    def ranked():
        scenario = str(CAUSES.index(("item", "list")))
        return scores(rank(client, user_id="new", candidates=["good", "bad"], scenario=scenario))

    eventually(lambda: ranked()["good"] > 3 * ranked()["bad"], seconds=10)


def test_an_update_with_a_vector_that_the_model_could_not_read_is_refused(client):
    items = [{"item_id": "a", "photo": [1] * LENGTH, "sizes": [38]}, {"item_id": "b", "sizes": [38, 40]}]

    refusal = client.post("/v1/items", json={"items": [*items, {"item_id": "odd", "photo": [1, 2]}]})

    assert (refusal.status_code, refusal.json()["detail"]) == (
        422,
        f"photo: a live model reads vectors of {LENGTH} numbers, but item 'odd' has 2.",
    )
    assert (
        client.post("/v1/items", json={"items": [*items, {"item_id": "c", "photo": []}]}).json()["added"] == 3
    )


def test_the_next_training_reads_the_context_that_was_served(shop, client, monkeypatch):
    served, compute = [], candidates.request_features
    monkeypatch.setattr(
        candidates, "request_features", lambda *a, **k: served.append(compute(*a, **k)) or served[-1]
    )
    reply = rank(client, user_id="u2", candidates=ITEMS[:1], context=CONTEXT, timestamp=NOW.isoformat())
    send(
        client,
        {"event": "impression", "user_id": "u2", "item_id": ITEMS[0], "request_id": reply["request_id"]},
    )

    def is_recorded():
        with open_database(shop.settings).connect() as connection:
            return recorded_scores(connection, [reply["request_id"]])

    eventually(is_recorded)
    run = Run.new(shop.settings)
    steps.validate(run, shop.config, silent)
    steps.features(run, silent)

    (shard,) = Dataset.open(run.challengers[0].dataset).shards("test")
    logged = shard.features().context_cells[-1]
    assert logged.tolist() == served[0].context_cells[0].tolist()
    assert logged[1:].tolist() == ["2023.25", '["group 3",7]']

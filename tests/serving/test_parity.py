"""Serving must give what training saw: the test window is replayed through HTTP, on the replay clock."""

import shutil
from dataclasses import fields
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from afterclick.clock import to_datetime
from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.deployment.store import open_deployments
from afterclick.features.offline.dataset import Dataset
from afterclick.inference import candidates
from afterclick.inference.bundle import bundle_location, judged_part
from afterclick.online.materialize import materialize
from afterclick.progress import silent
from afterclick.serving import histories
from afterclick.settings import Settings
from tests.support.server import in_process, rank, send

LABELS = ("clicked", "purchased")
QUIET = pd.Timedelta(minutes=2)  # longer than any simulated shopper takes to react to a list


def home_as_of(past: pd.DataFrame, trained_shop, folder) -> Settings:
    """The trained model, live on a server that knows only these events."""
    shop = shutil.copytree(trained_shop.config_path.parent, folder / "shop")
    past.to_parquet(shop / "events.parquet")
    settings = Settings.from_environment(folder / "home")
    run = Run.new(settings)
    steps.validate(run, load_config(shop / "afterclick.yaml", []), silent)
    steps.features(run, silent)
    materialize(Dataset.open(run.challengers[0].dataset), settings)
    judged = judged_part(
        bundle_location(trained_shop.settings, "v1")
    )  # the weights that gave the predictions
    shutil.copytree(judged.url, bundle_location(settings, "v1").url)
    deployments = open_deployments(settings)
    deployments.reserve_version()
    deployments.record(open_deployments(trained_shop.settings).state().versions["v1"])
    deployments.promote("v1")
    return settings


def replay(client, events: pd.DataFrame) -> dict[str, dict]:
    """Ask for each logged list at its own time, and report every event. Returns the replies by logged id."""
    replies: dict[str, dict] = {}
    rows = events.astype(object).where(events.notna(), None).to_dict("records")
    for instant, together in groupby(rows, lambda row: row["timestamp"].isoformat()):
        batch = list(together)
        shown = [row for row in batch if row["event"] == "impression"]
        for request_id, items in groupby(shown, lambda row: row["request_id"]):
            listed = list(items)
            asked = {name: listed[0][name] for name in ("user_id", "trigger_id", "scenario")}
            replies[request_id] = rank(
                client, **asked, candidates=[row["item_id"] for row in listed], timestamp=instant
            )
        send(
            client,
            *(
                {name: row[name] for name in ("event", "user_id", "item_id", "value", "revenue")}
                | {
                    "timestamp": instant,
                    "request_id": row["request_id"] and replies[row["request_id"]]["request_id"],
                }
                for row in batch
            ),
        )
    return replies


def test_replaying_the_test_window_gives_the_features_and_scores_of_training(
    trained_shop, tmp_path, monkeypatch
):
    events = pd.read_parquet(trained_shop.config_path.with_name("events.parquet"))
    events = events.sort_values(["timestamp", "request_id", "item_id"], ignore_index=True)
    times, dataset = events["timestamp"], trained_shop.dataset
    start = times[(times.diff() > QUIET) & (times <= to_datetime(dataset.summary.test_from))].max()
    settings = home_as_of(events[times < start], trained_shop, tmp_path)

    computed, compute = [], candidates.request_features
    monkeypatch.setattr(histories, "DEADLINE_SECONDS", 30)
    with in_process(settings) as client:
        monkeypatch.setattr(
            candidates, "request_features", lambda *a, **k: computed.append(compute(*a, **k)) or computed[-1]
        )
        replies = replay(client, events[times >= start])
    online = dict(zip(replies, computed, strict=True))

    for shard in dataset.shards("test"):
        features, ids = shard.features(), shard.ids().to_pandas()
        for index in range(features.requests):
            offline, request_id = features.take([index]), ids["request_id"][features.offsets[index]]
            for name in (field.name for field in fields(offline) if field.name not in LABELS):
                np.testing.assert_array_equal(
                    getattr(online[request_id], name), getattr(offline, name), f"{name} of {request_id}"
                )

    predictions = pd.read_parquet(trained_shop.predictions)
    served = {
        (name, item["item_id"]): item["score"] for name, reply in replies.items() for item in reply["items"]
    }
    scores = [served[pair] for pair in zip(predictions["request_id"], predictions["item_id"], strict=True)]
    assert len(scores) > 1000
    assert scores == pytest.approx(predictions["score"].tolist(), abs=1e-4)

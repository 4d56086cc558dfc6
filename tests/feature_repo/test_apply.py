"""What Feast's own SDK reads from the repository that we leave must be what the model was given."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import redis
from feast import FeatureStore

from afterclick.clock import HOUR, MINUTE, SECOND, to_datetime, wall_clock
from afterclick.eventlog.events import Incoming
from afterclick.feature_repo.apply import PASSWORD_VARIABLE, apply_definitions
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.live import request_features
from afterclick.features.offline.dataset import Layout
from afterclick.models.inputs import RELATION_BUCKETS
from afterclick.online.forget import forget
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.materialize import materialize
from afterclick.online.store import OnlineHistories
from afterclick.settings import Settings
from afterclick.storage import Location
from tests.support.logs import SPEC, build, event, random_events, requests_of
from tests.support.online import Replica

SEQUENCES = ("trigger_id", "clicks", "click_triggers")
ITEMS = [f"i{number}" for number in range(12)]


def applied(settings, dataset, folder):
    apply_definitions(settings, dataset.spec, Layout(dataset.location).sources, Location(str(folder)))
    return FeatureStore(str(folder))


def given(features, catalogue):
    """One request's trigger and sequences, as ids."""
    real = features.history[0] != 0
    clicks, triggers = (
        catalogue.ids(rows[0][real]) for rows in (features.history, features.history_triggers)
    )
    return catalogue.ids(features.trigger)[0] or None, clicks, triggers


def joined(store, rows, features):
    frame = pd.DataFrame(rows).reset_index(names="number")
    found = store.get_historical_features(frame, features).to_df().sort_values("number", ignore_index=True)
    assert len(found) == len(frame)
    return found


@pytest.fixture(scope="module")
def events():
    keen = [event("click", "u1", f"i{n % 7}", n * MINUTE + 7) for n in range(200)]  # more than a row keeps
    return random_events(8, requests=300) + keen


@pytest.fixture(scope="module")
def dataset(events, tmp_path_factory):
    return build(tmp_path_factory.mktemp("log"), events, partitions=2)


@pytest.fixture(scope="module")
def store(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("feast")
    return applied(Settings.from_environment(folder / "home"), dataset, folder / "repo")


@pytest.fixture(scope="module")
def requests(dataset):
    return list(requests_of(dataset).values())


@pytest.mark.parametrize("view", ["user_history", "request_history"])
def test_past_triggers_and_sequences_are_the_models(view, store, dataset, events, requests):
    logged = {e["request_id"]: e["trigger_id"] for e in events if "request_id" in e}
    chosen = [r for r in requests if view == "request_history" or not logged[r.request_id]]
    rows = [
        {
            "user_id": r.user_id or "",
            "event_timestamp": to_datetime(r.features.time[0]),
            "request_time": to_datetime(r.features.time[0]),
            "request_trigger_id": logged[r.request_id] or "",
        }
        for r in chosen
    ]
    found = joined(store, rows, [f"{view}:{name}" for name in (*SEQUENCES, "click_times")])
    expected = [given(r.features, dataset.catalogue()) for r in chosen]
    assert [(t, list(c), list(p)) for t, c, p in found[list(SEQUENCES)].values] == expected
    assert {trigger is None for trigger, _, _ in expected} == {True, False}
    assert {0, SPEC.history} <= {len(clicks) for _, clicks, _ in expected}
    for request, times in zip(chosen, found["click_times"], strict=True):
        seconds = (request.features.time[0] - np.array(times, "datetime64[us]").astype(np.int64)) / SECOND
        ages = request.features.history_ages[0]
        assert (1 + np.log2(1 + seconds).astype(int)).tolist() == ages[ages > 0].tolist()


def test_a_column_of_times_with_another_name_shows_no_later_click(store, events):
    first = min(e["timestamp"] for e in events if e["user_id"] == "u1" and e["event"] == "click")
    found = joined(store, [{"user_id": "u1", "at": to_datetime(first)}], ["user_history:clicks"])
    assert list(found["clicks"][0]) == []


def test_past_item_statistics_and_relations_are_the_models(store, dataset, requests):
    catalogue = dataset.catalogue()

    def attribute(row):
        return catalogue.values("category", [row])[0] or ""

    def between(request, source, target):
        return {
            "event_timestamp": to_datetime(request.features.time[0]),
            "source_item_id": catalogue.ids([source])[0],
            "source_attribute": attribute(source),
            "item_id": catalogue.ids([target])[0],
            "attribute": attribute(target),
        }

    def column(name):
        return np.concatenate([r.features.column(name) for r in requests])

    rows = [between(r, r.features.trigger[0], item) for r in requests for item in r.features.items]
    stats = [f"item_stats:{name}" for name in ("impressions", "clicks", "conversions")]
    found = joined(store, rows, [*stats, "transition:links"]).fillna(0)
    assert found["impressions"].tolist() == column("impressions").tolist()
    assert found["links"].tolist() == column("links").tolist()
    assert (found["conversions"] / (found["clicks"] + 10)).tolist() == pytest.approx(
        column("conversion_rate")
    )
    assert found[["impressions", "links", "conversions"]].max().min() > 1

    # A model gets the three counts from each past click to each candidate as one code of three buckets.
    recent = [r for r in requests if r.features.history[0, -1]]
    rows = [between(r, r.features.history[0, -1], item) for r in recent for item in r.features.items]
    codes = np.concatenate([r.features.relations[:, -1] for r in recent])
    for place, view in enumerate(("popularity", "complementary", "transition")):
        links = joined(store, rows, [f"{view}:links"])["links"].fillna(0).astype(int).tolist()
        buckets = [min(count.bit_length(), RELATION_BUCKETS - 1) for count in links]
        assert buckets == (codes // RELATION_BUCKETS**place % RELATION_BUCKETS).tolist() and max(buckets) > 1


def test_a_count_appears_when_its_interval_and_the_grace_have_passed(tmp_path, local_settings):
    dataset = build(tmp_path, [event("impression", "u", "i1", MINUTE, request_id="r")])
    due = dataset.summary.first - MINUTE + SPEC.refresh + SPEC.grace
    rows = [{"item_id": "i1", "event_timestamp": to_datetime(instant)} for instant in (due - 1, due)]
    found = joined(applied(local_settings, dataset, tmp_path / "repo"), rows, ["item_stats:impressions"])
    assert found["impressions"].fillna(0).tolist() == [0, 1]


def test_online_values_follow_what_serving_gives_the_model(online_settings, dataset, tmp_path):
    materialize(dataset, online_settings)
    replica, store = Replica(online_settings, dataset), applied(online_settings, dataset, tmp_path / "repo")
    replica.now += HOUR
    replica.ingest.add([Incoming("click", user, item) for user, item in (("u1", "i3"), ("é new", "i4"))])
    replica.ingest.add([Incoming("impression", "é new", "i5", request_id=replica.rank("é new"))])
    replica.now = (replica.now + HOUR) // SECOND * SECOND
    aggregates, catalogue = replica.refreshed(), replica.snapshots.catalogue
    OnlineItemStats(replica.engine, online_settings).follow(replica.snapshots)

    def served(user_id, trigger_id):
        history = replica.history(user_id)
        trigger_id = trigger_id or history.trigger_at(replica.now, SPEC)
        asked = {"user_id": user_id, "now": replica.now, "trigger_id": trigger_id, "context": {}}
        return request_features(SPEC, catalogue, aggregates, history, candidates=ITEMS, **asked)

    def read(user_id, trigger_id=""):
        row = {"user_id": user_id, "request_time": to_datetime(replica.now), "request_trigger_id": trigger_id}
        found = store.get_online_features([f"request_history:{name}" for name in SEQUENCES], [row]).to_dict()
        return tuple(found[name][0] for name in SEQUENCES)

    for user_id in ("u1", "u2", "é new", "nobody"):
        for trigger_id in ("", "i9"):
            assert read(user_id, trigger_id) == given(served(user_id, trigger_id), catalogue)
    assert read("u1")[0] == "i3" and len(read("u1")[1]) == SPEC.history

    def stats():
        wanted = [f"item_stats:{name}" for name in ("impressions", "clicks", "conversions")]
        return store.get_online_features(wanted, {"item_id": ITEMS}).to_df()

    before, features = stats(), served("u1", "")
    assert before["impressions"].tolist() == features.column("impressions").tolist()
    rates = before["conversions"] / (before["clicks"] + 10)
    assert rates.tolist() == pytest.approx(features.column("conversion_rate"))

    forget(online_settings, "é new")
    assert read("é new") == (None, [], [])
    assert (before["clicks"] - stats()["clicks"]).tolist() == [item == "i4" for item in ITEMS]


_READER = """
import json, sys
sys.modules["afterclick"] = None
import pandas as pd
from feast import FeatureStore
store = FeatureStore(sys.argv[1])
wanted = [f"user_history:{n}" for n in ("trigger_id", "clicks", "click_times")]
now = store.get_online_features(wanted, {"user_id": ["recent", "idle", "x"]}).to_dict()
frame = pd.DataFrame({"user_id": ["u1"], "event_timestamp": [pd.Timestamp.now("UTC")]})
past = store.get_historical_features(frame, wanted).to_df()
times = list(map(len, now["click_times"]))
print(json.dumps([now["trigger_id"], now["clicks"], times, len(past["clicks"][0])]))
"""


def test_feast_alone_can_read_it_and_its_commands_harm_no_row(local_settings, dataset, tmp_path):
    def row(last):
        clicks = [HistoryEvent("click", item, at, at) for item, at in (("a", last - SECOND), ("b", last))]
        return History().adding(clicks, through=1)

    rows = {"recent": row(wall_clock()), "idle": row(wall_clock() - 5 * HOUR), "u1": row(1)}
    histories, repository = OnlineHistories(local_settings), tmp_path / "repo"
    histories.write(rows)
    store = applied(local_settings, dataset, repository)
    printed = subprocess.check_output([sys.executable, "-c", _READER, repository], text=True)
    assert json.loads(printed) == [["b", None, None], [["a"], ["a", "b"], []], [1, 2, 0], SPEC.history]

    command = [Path(sys.executable).with_name("feast"), "apply"]
    refused = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    assert refused.returncode and "afterclick applies" in refused.stderr
    store.materialize(datetime(1970, 1, 1, tzinfo=UTC), datetime.now(UTC))
    assert histories.read(list(rows)) == list(rows.values())


def test_the_password_of_redis_comes_from_the_environment(
    local_settings, redis_url, dataset, tmp_path, monkeypatch
):
    with redis.Redis.from_url(redis_url) as client:
        client.execute_command("ACL", "SETUSER", "reader", "on", ">1e5", "~*", "+@all")
        try:
            settings = replace(local_settings, redis_url=redis_url.replace("://", "://reader:1e5@"))
            materialize(dataset, settings)
            monkeypatch.setenv(PASSWORD_VARIABLE, "1e5")
            store = applied(settings, dataset, tmp_path / "repo")
            assert store.get_online_features(["item_stats:clicks"], [{"item_id": "i1"}]).to_dict()["clicks"][
                0
            ]
        finally:
            client.acl_deluser("reader")
    assert '"1e5"' not in (tmp_path / "repo" / "feature_store.yaml").read_text()

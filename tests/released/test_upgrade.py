"""Today's code opens a home that release 0.1.0 made, and answers as the release did.

Every expected value was recorded by the release: see make_home.py. When modules move, mend the few helpers
that import them. When a test fails, mend the code and never the recording.
"""

import json
import os
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from alembic import command, config
from sqlalchemy import MetaData, create_engine, make_url
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.config.recipe import Recipe
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.progress import silent
from afterclick.settings import Settings
from tests.released.home import FIXTURE, STUDIES, post, prometheus_totals, report_totals, unpack
from tests.support.commands import AFTERCLICK
from tests.support.server import eventually, in_process, serving

ANSWERS = json.loads((FIXTURE / "answers.json").read_text())
TOLERANCE = 1e-5  # float32 sums differ between CPUs


@pytest.fixture(params=["sqlite", "postgresql-and-redis"])
def home(request, tmp_path) -> Settings:
    """Redis starts empty, so there the online rows are rebuilt from the release's files and its log."""
    unpack(tmp_path)
    settings = Settings.from_environment(tmp_path / "home")
    if request.param == "sqlite":
        return settings
    database_url, redis_url = map(request.getfixturevalue, ("postgresql_url", "redis_url"))
    copy_to_postgresql(settings.database_url, database_url)
    for name in ("afterclick.db", "online.db"):
        (settings.home / name).unlink()
    return replace(settings, database_url=database_url, redis_url=redis_url)


def copy_to_postgresql(sqlite_url, postgresql_url):
    """At the release's revision of the schema, so that today's code has to migrate it."""
    source = create_engine(sqlite_url)
    target = create_engine(make_url(postgresql_url).set(drivername="postgresql+psycopg"))
    with source.connect() as reading, target.begin() as writing:
        migrations = config.Config(attributes={"connection": writing})
        migrations.set_main_option("script_location", "afterclick.db:migrations")
        command.upgrade(migrations, "0001")
        old, new = MetaData(), MetaData()
        old.reflect(reading)
        new.reflect(writing)
        for name in old.tables.keys() - {"alembic_version"}:
            if rows := reading.execute(old.tables[name].select()).mappings().all():
                writing.execute(new.tables[name].insert(), rows)
        for name in ("events", "orders", "deployment_changes"):
            writing.exec_driver_sql(
                f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"
            )
    source.dispose()
    target.dispose()


def ask(home, *words):
    result = CliRunner().invoke(app, [*words, "--json"], env=home.environment(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def totals(home, kind):
    return report_totals(ask(home, kind, "report", STUDIES[kind]))


def growth(before, after):
    return {
        name: round(value - before.get(name, 0), 6)
        for name, value in after.items()
        if value != before.get(name, 0)
    }


def score_stored_features(home, version, runtime):
    from afterclick.features.catalogue import Catalogue
    from afterclick.features.native.arrays import write_arrays
    from afterclick.features.table import Features
    from afterclick.inference.bundle import bundle_location, load_bundle
    from afterclick.storage import Location

    shard = Location(str(home.home / "features.arrow"))  # as the release stored one
    with np.load(FIXTURE / "features.npz") as arrays, shard.writing() as stream:
        write_arrays(stream, {name: array for name, array in arrays.items() if "names_of" not in name}, {})
    features = Features.load(shard)
    ranker = load_bundle(bundle_location(home, version)).ranker
    assert ranker.exported
    ranker = ranker if runtime == "onnx" else replace(ranker, onnx=None)
    scorer = ranker.bind(Catalogue(pq.read_table(FIXTURE / "catalogue.parquet")))
    return np.concatenate([scorer.score(features.take([row])).click for row in range(features.requests)])


def read_whole_log(home):
    from afterclick.db.database import open_database
    from afterclick.eventlog.archive import read_events

    return [row for table in read_events(open_database(home), home, 0, 2**62) for row in table.to_pylist()]


def retrain(home):
    line = [AFTERCLICK, "retrain", str(home.home.parent / "shop" / "afterclick.yaml")]
    done = subprocess.run(line, env=os.environ | home.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_users_keep_their_arms_and_models(home):
    with in_process(home) as client:
        replies = {
            user: post(client, "/v1/rank", {"user_id": user, "candidates": ["i0"]})
            for user in ANSWERS["arms"]
        }
    assert {user: f"{reply['arm']} {reply['model']}" for user, reply in replies.items()} == ANSWERS["arms"]


@pytest.mark.parametrize("runtime", ["pytorch", "onnx"])
@pytest.mark.parametrize("version", ["v1", "v2"], ids=["din", "duin+dpsa"])
def test_the_same_feature_values_get_the_same_scores(tmp_path, version, runtime):
    unpack(tmp_path)
    scores = score_stored_features(Settings.from_environment(tmp_path / "home"), version, runtime)
    with np.load(FIXTURE / "scores.npz") as recorded:
        np.testing.assert_allclose(scores, recorded[f"{version}-{runtime}"], atol=TOLERANCE, rtol=0)


def test_the_server_gives_the_same_scores_until_its_next_refresh(home):
    with in_process(home) as client:
        for recorded in ANSWERS["rankings"]:
            reply = post(client, "/v1/rank", recorded["request"])
            assert (reply["model"], reply["degraded"]) == (recorded["model"], False)
            scores = {item["item_id"]: item["score"] for item in reply["items"]}
            assert scores == pytest.approx(recorded["scores"], abs=TOLERANCE), recorded["request"]


def test_its_models_obey_rules_on_items_and_columns_that_an_update_adds(tmp_path):
    unpack(tmp_path)
    shirts = [{"item_id": size, "group_id": "shirt", "price": 9, "ships_to": ["PL"]} for size in "SM"]
    with in_process(Settings.from_environment(tmp_path / "home")) as client:

        def listed(user_id, **rules):
            reply = client.post("/v1/rank", json={"user_id": user_id, "trigger_id": "i0", **rules})
            return [item["item_id"] for item in reply.json().get("items", [])]

        assert (
            post(client, "/v1/items", {"items": [*shirts, {"item_id": "i1", "ships_to": ["PL"]}]})["added"]
            == 2
        )
        rules = {
            "filter": {"ships_to": "PL", "price": {"min": 0}},
            "exclude_purchased": "1s",
            "pin": {"i1": 2},
        }
        eventually(lambda: listed("u", **rules), 10)
        for user_id in {arm: user_id for user_id, arm in ANSWERS["arms"].items()}.values():
            assert listed(user_id, **rules) in (["S", "i1"], ["M", "i1"])
            assert {"S", "M"} & set(listed(user_id))


def test_reports_and_prometheus_have_the_same_totals(home):
    for kind, recorded in ANSWERS["reports"].items():
        assert totals(home, kind) == pytest.approx(recorded)
    with in_process(home) as client:
        counters = prometheus_totals(client)
    assert {name: counters.get(name) for name in ANSWERS["prometheus"]} == pytest.approx(
        ANSWERS["prometheus"]
    )


def test_new_events_on_old_request_ids_count_for_their_arms(home):
    def event(kind, page, **more):
        return {"event": kind, **{name: page[name] for name in ("user_id", "item_id", "request_id")}, **more}

    def counted():
        """Each arm's sums in the report where it stands alone, and in Prometheus."""
        found = Counter()
        reported = totals(home, "experiment") | totals(home, "holdout")
        for arm in ANSWERS["pages"]:
            for name in ("impressions", "clicks", "purchases", "gmv"):
                found["report", arm, name] = reported[f"{arm} {name}"]
        for series, value in prometheus_totals(client).items():
            counter, labels = series.split()
            name = (
                counter.removeprefix("afterclick_").removesuffix("_total").replace("conversions", "purchases")
            )
            if name in ("impressions", "clicks", "purchases", "gmv"):
                found["prometheus", labels.split("/")[3], name] += value
        return found

    with in_process(home) as client:
        for arm, pages in ANSWERS["pages"].items():
            before = counted()
            events = [
                event("impression", pages["unseen"]),
                event("click", pages["unseen"]),
                # The release stored these two impressions, and each must go on counting once.
                event("click", pages["shown"]),
                event("click", pages["shown without event ids"]),
                event("purchase", pages["clicked"], request_id=None, value=10),
                event("purchase", pages["archived"], value=20),
            ]
            assert post(client, "/v1/events", {"events": events}) == {"accepted": 6, "duplicates": 0}
            retry = event("impression", pages["shown"], event_id=pages["shown"]["event_id"])
            assert post(client, "/v1/events", {"events": [retry]}) == {"accepted": 0, "duplicates": 1}

            added = {"impressions": 1, "clicks": 3, "purchases": 2, "gmv": 30}
            assert growth(before, counted()) == {
                (where, arm, name): value
                for where in ("report", "prometheus")
                for name, value in added.items()
            }


def test_the_archive_and_the_database_are_still_one_log(home):
    log = ANSWERS["log"]
    assert Counter(row["event"] for row in read_whole_log(home)) == log["events"]
    removed = ask(home, "forget", log["user_id"])["removed"]  # who has events and requests in both
    assert {name: removed[name] for name in log["of_user"]} == log["of_user"]


def plan(home, *overrides):
    """The labels of what `run` would train and how it would deploy each, given the config that made v1."""
    config = load_config(home.home.parent / "shop" / "afterclick.yaml", ["model.name=din", *overrides])
    own = Recipe.of(config.features.spec(), config.model, config.train, config.retrieval)
    found = open_deployments(home).plan(own, config.deploy, home, retrain=False)
    return [(found.recipes[m.recipe].model_settings().label, m.deploy.strategy) for m in found.models]


def test_the_releases_recipes_are_recognised_so_a_successor_is_tested(home):
    assert plan(home, "deploy.strategy=replace", "model.tau=0.1") == [("din", "experiment")]
    assert plan(home, "deploy.strategy=replace", "model.width=16") == [("din", "replace")]


def test_the_releases_recipes_count_as_tried(home):
    ask(home, "experiment", "stop", "v2-vs-v1")
    state = open_deployments(home).state()

    assert state.is_retired(state.recipe("v2")) and not state.is_retired(state.recipe("v1"))


def test_a_run_on_much_less_data_than_the_releases_is_stopped(home):
    shop = home.home.parent / "shop"
    events = pq.read_table(shop / "events.parquet")
    pq.write_table(events.slice(0, len(events) // 4), shop / "events.parquet")

    with pytest.raises(InputError, match="much less data"):
        steps.validate(
            Run.new(home), load_config(shop / "afterclick.yaml", ["data.server_log=false"]), silent
        )


@pytest.mark.ray
@pytest.mark.system
def test_a_retrain_tests_the_champions_successor_and_the_holdout_keeps_its_bundle(home):
    ask(home, "experiment", "stop", "v2-vs-v1")
    retrain(home)
    status = ask(home, "status")
    assert {route["arm"]: (route["version"], route["label"]) for route in status["traffic"]} == {
        **dict.fromkeys(("champion", "holdout", "control"), ("v1", "din")),
        "treatment": ("v3", "din"),
    }
    assert "v1" in ask(home, "holdout", "report", STUDIES["holdout"])["frozen"]

    with serving(home) as server, server.client() as client:
        asked = ({"user_id": user, "trigger_id": "i1"} for user in ANSWERS["arms"])
        replies = [post(client, "/v1/rank", request) for request in asked]
    assert {(reply["model"], len(reply["items"])) for reply in replies} == {("v1", 20), ("v3", 20)}

"""Whole runs on a home that already has a champion."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.clock import DAY, HOUR, micros
from afterclick.config.load import load_config
from afterclick.db.database import open_database
from afterclick.deployment.published import PUBLISHED
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.inference.bundle import bundle_location, load_bundle
from afterclick.models.config import PRESETS
from afterclick.online.publishing import SnapshotFiles
from afterclick.settings import Settings
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import read_shop
from tests.support import trained
from tests.support.server import in_process, rank
from tests.support.trained import QUICK, run_steps


@pytest.fixture(autouse=True)
def without_onnx(monkeypatch):
    monkeypatch.setattr(trained, "_exported", lambda model, sizes: None)  # each export takes seconds


@pytest.fixture
def shop(trained_shop, tmp_path):
    return shutil.copytree(trained_shop.config_path.parent, tmp_path / "shop")


@pytest.fixture
def run(shop, trained_home):
    def run(*overrides, home=trained_home):
        return run_steps(load_config(shop / "afterclick.yaml", [*QUICK, *overrides]), home)

    return run


def change(file, function):
    function(pd.read_parquet(file)).to_parquet(file)


def cut_to_a_sample(shop):
    change(shop / "events.parquet", lambda events: events[events.user_id.str[-1].isin(["1", "2"])])


def published(home):
    with open_database(home).connect() as connection:
        return PUBLISHED.get(connection)


def arms(home):
    return {route.arm: route.version for route in open_deployments(home).state().routes}


def command(home, *arguments):
    return json.loads(
        CliRunner().invoke(app, [*arguments, f"--home={home.home}", "--json"], catch_exceptions=False).stdout
    )


class TestOnlyWhatGoesLiveChangesLiveFeatures:
    def test_a_sample_that_serves_nobody_changes_none(self, run, shop, trained_home):
        before = published(trained_home)
        cut_to_a_sample(shop)

        assert run("deploy.strategy=none").read("outcome")["status"] == "skipped"
        assert published(trained_home) == before

    @pytest.mark.parametrize(
        ("shrink", "found"),
        [
            (cut_to_a_sample, "requests against 2,000"),
            (lambda shop: change(shop / "items.parquet", lambda items: items[:30]), "30 items against 120"),
        ],
    )
    def test_a_run_on_much_less_data_is_stopped_and_says_why(self, run, shop, trained_home, shrink, found):
        before = published(trained_home)
        shrink(shop)

        with pytest.raises(InputError, match=f"much less data.*{found}.*gate.min_data=0"):
            run()
        assert (published(trained_home), arms(trained_home)) == (before, {"champion": "v1"})
        assert run("gate.min_data=0").read("outcome")["status"] == "live"

    def test_a_shorter_window_is_not_less_data(self, run):
        assert run("split.window=4d").read("outcome")["status"] == "live"

    def test_a_version_that_a_person_promotes_later_brings_its_features(self, run, shop, tmp_path):
        home = Settings.from_environment(tmp_path / "new")
        run("deploy.strategy=none", home=home)
        for _ in range(2):  # later runs delete older data sets
            run("deploy.strategy=none", "gate.enabled=true", "gate.min_auc=0.99", home=home)
        assert published(home)["catalogue"] is None

        command(home, "promote", "v1")

        with in_process(home) as client:
            assert len(rank(client, candidates=None, trigger_id="i1")["items"]) == 20

    def test_one_from_a_sample_only_adds_what_it_lacks(self, run, shop, trained_home):
        before = published(trained_home)
        cut_to_a_sample(shop)
        change(shop / "items.parquet", lambda items: items.assign(colour="red")[:30])
        run("deploy.strategy=none", "features.refresh=1h", "features.item_columns=[colour]")

        command(trained_home, "experiment", "start", "e", "--treatment=v2", "--share=0.5")

        after = published(trained_home)
        items = SnapshotFiles(trained_home).load_items(after["catalogue"])
        assert (len(items), items["colour"].null_count) == (120, 90)
        assert before["crowds"].items() < after["crowds"].items()
        with in_process(trained_home) as client:
            assert {rank(client, user_id=f"u{user}")["model"] for user in range(20)} == {"v1", "v2"}


def test_a_stopped_recipe_is_not_back_by_morning(run, trained_home):
    run("model.name=din")
    command(trained_home, "experiment", "stop", "v2-vs-v1")
    before = published(trained_home)

    assert run("model.name=din").read("outcome")["status"] == "skipped"
    assert (arms(trained_home), published(trained_home)) == ({"champion": "v1"}, before)


def test_a_release_that_changes_a_preset_does_not_replace_the_champion_untested(
    run, trained_home, monkeypatch
):
    command(trained_home, "holdout", "start", "h")
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], width=48))

    run()

    assert arms(trained_home) == {"champion": "v1", "holdout": "v1", "control": "v1", "treatment": "v2"}


def test_a_default_that_is_spelled_out_is_still_a_retrain(run, trained_home):
    run("model.width=32")

    assert arms(trained_home) == {"champion": "v2"}


def test_a_test_of_two_versions_of_one_recipe_outlives_a_retrain(run, trained_home):
    run("deploy.strategy=none", "train.seed=1")
    command(trained_home, "experiment", "start", "seeds", "--treatment=v2")

    run()

    assert arms(trained_home) == {"champion": "v1", "control": "v1", "treatment": "v2"}


def test_a_nightly_run_keeps_the_arms_equally_old_whatever_columns_each_reads(run, shop, trained_home):
    change(shop / "items.parquet", lambda items: items.assign(colour=items.item_id.str[-1]))
    run("model.name=din", "features.item_columns=[colour]", "features.history=5")
    change(
        shop / "events.parquet", lambda events: events.assign(timestamp=events.timestamp + timedelta(days=3))
    )

    run()

    assert arms(trained_home) == {"champion": "v3", "control": "v3", "treatment": "v4"}
    control, treatment = (load_bundle(bundle_location(trained_home, name)) for name in ("v3", "v4"))
    assert control.info.trained_until == treatment.info.trained_until
    assert (treatment.info.label, treatment.info.spec.history) == ("din", 5)
    assert "colour" in treatment.ranker.encoder.items


class TestTheLastDays:
    def test_the_deployed_model_knows_them_and_the_judged_one_does_not(self, run, shop, tmp_path):
        """In the last tenth of the log, everyone takes to one category. Only weights can know that."""
        events, items = (pd.read_parquet(shop / f"{name}.parquet") for name in ("events", "items"))
        shown = events[events.event == "impression"]
        liked = items.item_id[items.category == items.category[0]]
        late = shown[(shown.timestamp > shown.timestamp.quantile(0.9)) & shown.item_id.isin(liked)]
        clicks = late.assign(event="click", timestamp=late.timestamp + timedelta(seconds=5))
        pd.concat([events, clicks]).to_parquet(shop / "events.parquet")
        home = Settings.from_environment(tmp_path / "new")

        finished = run("model.counts=false", "train.epochs=3", home=home)

        predicted = pd.read_parquet(finished.read("evaluate")["evaluation"]["predictions"])
        with in_process(home) as client:
            served = pd.DataFrame(rank(client, candidates=list(items.item_id))["items"])
        judged, deployed = (
            scores.score[scores.item_id.isin(liked)].mean() / scores.score[~scores.item_id.isin(liked)].mean()
            for scores in (predicted, served)
        )
        assert judged < 1 < deployed and deployed > 1.3 * judged
        version = open_deployments(home).state().versions["v1"]
        assert version.trained_until > micros(events.timestamp.max()) - HOUR

    def test_the_next_gate_compares_weights_that_never_saw_the_test(self, run, trained_shop):
        evaluation = run("gate.enabled=true").read("evaluate")["evaluation"]

        assert evaluation["champion"]["impressions"] == evaluation["test"]["impressions"]
        assert evaluation["champion"]["difference"]["value"] == pytest.approx(0, abs=1e-6)

    def test_an_explicit_split_is_not_refit(self, run, trained_home):
        finished = run("split.validation=1d", "split.test=1d")

        last = micros(pd.Timestamp(finished.read("validate")["last"]))
        assert open_deployments(trained_home).state().versions["v2"].trained_until < last - DAY + HOUR

    @pytest.mark.parametrize(
        ("split", "fate"),
        [((), "learns from them"), (("split.validation=1d", "split.test=1d"), "does not learn from them")],
    )
    def test_a_few_real_impressions_beside_sampled_ones_are_used_or_named(
        self, run, shop, tmp_path, split, fate
    ):
        change(
            shop / "events.parquet", lambda events: events[events.event == "click"].drop(columns="request_id")
        )
        home = Settings.from_environment(tmp_path / "new")
        run(*split, home=home)
        with in_process(home) as client:
            (tally,) = send_shoppers(read_shop(shop), client, requests=100, days=1).values()

        finished = run(*split, home=home)

        note = f"{tally.impressions:,} real impressions come after the training split, and the model {fate}"
        assert any(each.startswith(note) for each in finished.read("validate")["notes"])
        shards = json.loads((finished.folder / "dataset" / "dataset.json").read_bytes())["shards"]
        assert sum(shown for split, *_, shown in shards if split == "refit") == (
            0 if split else tally.impressions
        )

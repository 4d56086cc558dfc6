import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.errors import InputError


@pytest.fixture(scope="module")
def compare(trained_shop, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")

    def compare(*arguments):
        common = ["compare", str(trained_shop.config_path), "--home", str(home), "--set", "train.epochs=1"]
        return CliRunner().invoke(app, [*common, *arguments], catch_exceptions=False)

    return compare


@pytest.fixture(scope="module")
def first(compare):
    return json.loads(compare("--models", "wdl,din+trigger", "--seeds", "2", "--json").stdout)


def test_json_has_every_model_and_the_references(first):
    models = first["models"]
    assert {name: row["seeds"] for name, row in models.items()} == {
        "wdl": 2,
        "din+trigger": 2,
        "popularity": 1,
        "lightgbm": 2,
    }
    assert all(0.5 < row["auc"] < 1 and row["log_loss"] > 0 for row in models.values())
    assert models["din+trigger"]["auc_std"] > 0
    page = Path(first["html"]).read_text()
    assert page.count("<svg") == 2
    assert models["lightgbm"]["hit"] is None
    for row in (models["wdl"], first["list_baselines"]["bestsellers"], first["list_baselines"]["co_counts"]):
        assert 0 < row["mrr"] < row["hit"] < 1
        assert f"{row['hit']:.4f}" in page
    assert f"{models['lightgbm']['auc']:.4f}" in page


def test_resumes_without_repeating_any_work(compare, first):
    result = compare("--models", "wdl,din+trigger", "--seeds", "2")
    assert "seed" not in result.stderr
    assert "Computing features" not in result.stderr
    assert f"{first['models']['din+trigger']['auc']:.4f}" in result.stdout
    assert f"{first['models']['din+trigger']['mrr']:.4f}" in result.stdout


def test_a_changed_setting_is_a_new_run(compare, first):
    sweep = ["--sweep", "train.epochs=1,2", "--no-references"]
    result = compare("--models", "wdl", "--seeds", "1", *sweep, "--json")
    once, twice = json.loads(result.stdout)["models"].values()
    assert once["runs"] == first["models"]["wdl"]["runs"][:1]
    assert twice["runs"][0]["curve"][-1]["epoch"] == 2


@pytest.mark.system
def test_models_trained_at_once_are_those_trained_in_turn(compare, first):
    again = compare(
        "--models", "wdl", "--seeds", "2", "--no-references", "--jobs", "2", "--restart", "--json"
    )
    assert "Computing features" in again.stderr
    assert json.loads(again.stdout)["models"]["wdl"]["auc"] == pytest.approx(
        first["models"]["wdl"]["auc"], abs=1e-3
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--models", "dinn"], "Did you mean 'din'"),
        (["--models", "din", "--ablations"], "Add duin"),
        (["--sweep", "model.tau"], "--sweep takes"),
        (["--sweep", "model.taw=1,2"], "model.tau"),
        (["--baseline", "dien"], "not among the models"),
    ],
)
def test_bad_arguments_are_explained(compare, arguments, words):
    with pytest.raises(InputError, match=words):
        compare(*arguments)

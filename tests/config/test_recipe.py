import sys
from dataclasses import replace

import pytest

from afterclick.config.load import parse_config
from afterclick.config.recipe import CODE_VERSIONS, Recipe
from afterclick.features.definitions import REQUEST_FEATURES
from afterclick.features.spec import FeatureSpec
from afterclick.models.config import PRESETS, ModelConfig
from afterclick.training.config import TrainConfig


def recipe(**sections):
    config = parse_config({"data": {"events": "e.csv"}, **sections})
    return Recipe.of(config.features.spec(), config.model, config.train, objective=config.objective)


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"events": "newer.csv"}},
        {"split": {"validation": "1d", "test": "1d"}},
        {"train": {"seed": 7, "workers": 4, "gpu": True}},
        {"gate": {"enabled": False}, "deploy": {"strategy": "replace"}},
        {"model": {"name": "duin", "dpsa": True}},
        {"model": {"width": 32, "dropout": 0, "head_layers": [128, 64]}, "features": {"refresh": "300s"}},
    ],
)
def test_the_same_model_is_the_same_recipe_however_it_is_spelled(change):
    assert recipe(**change).is_same(recipe())
    assert recipe(**change).name == recipe().name


@pytest.mark.parametrize(
    "change", [{"model": {"name": "din"}}, {"features": {"history": 5}}, {"train": {"epochs": 1}}]
)
def test_another_model_is_another_recipe(change):
    assert not recipe(**change).is_same(recipe())


def test_each_objective_is_a_recipe_and_clicks_keeps_its_name():
    clicks, purchases, gmv = (recipe(objective=name) for name in ("clicks", "purchases", "gmv"))

    assert len({clicks.name, purchases.name, gmv.name}) == 3
    assert gmv.today().is_same(gmv)
    assert "clicks" not in clicks.canonical_settings and "sales" not in clicks.code
    assert Recipe.model_validate(clicks.model_dump(exclude={"objective"})).name == clicks.name


@pytest.mark.parametrize(
    ("keys", "metric"),
    [
        ({}, "ctr"),
        ({"objective": "purchases"}, "ctcvr"),
        ({"objective": "gmv", "deploy": {"share": 0.2}}, "gmv"),
        ({"objective": "gmv", "deploy": {"metric": "ctr"}}, "ctr"),
    ],
)
def test_an_experiment_is_decided_by_the_objective_unless_the_config_names_a_metric(keys, metric):
    assert parse_config({"data": {"events": "e.csv"}, **keys}).deploy.metric == metric


def test_a_recipe_from_before_a_setting_was_added_is_still_the_same():
    older = recipe().model_dump()
    del older["train"]["negative_rate"], older["model"]["static_intensity"]

    assert Recipe.model_validate(older).is_same(recipe())


def test_a_changed_preset_makes_a_new_recipe_and_leaves_the_old_one_trainable(monkeypatch):
    before = recipe()
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], width=48))

    assert not recipe().is_same(before)
    assert before.today().is_same(before)
    assert before.model_settings().width == 32


@pytest.mark.parametrize(
    ("part", "matters"),
    [
        ("features", True),
        ("retrieval", True),
        ("training", True),
        ("duin", True),
        ("dpsa", True),
        ("din", False),
    ],
)
def test_newer_code_makes_a_successor(monkeypatch, part, matters):
    before = recipe()
    monkeypatch.setitem(CODE_VERSIONS, part, CODE_VERSIONS[part] + 1)

    assert before.today().is_same(recipe())
    assert before.is_same(recipe()) != matters
    assert before.canonical_settings == recipe().canonical_settings


def test_a_model_that_was_removed_has_no_successor():
    assert recipe().model_copy(update={"model": {**recipe().model, "name": "gone"}}).today() is None


def test_editing_a_class_of_ones_own_makes_a_new_recipe_unless_only_comments_change(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(body):
        (tmp_path / "mine.py").write_text(
            f"from afterclick.models.din import DIN\nclass Mine(DIN):\n    {body}\n"
        )
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        return recipe(model={"name": "mine:Mine"})

    first = of("scale = 1")

    assert of("scale=1  # a note").is_same(first)
    assert not of("scale = 20").is_same(first)
    assert "din" in first.code


@pytest.mark.parametrize("counts", [True, False])
def test_a_new_dense_feature_makes_a_successor_of_a_model_that_reads_it(monkeypatch, counts):
    before = Recipe.of(FeatureSpec(), ModelConfig(counts=counts), TrainConfig())
    added = REQUEST_FEATURES.features[0]._replace(version=2)
    monkeypatch.setattr(REQUEST_FEATURES, "features", [*REQUEST_FEATURES.features, added])
    assert before.today().is_same(before) != counts

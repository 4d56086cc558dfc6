import subprocess
import sys
from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from afterclick.errors import InputError
from afterclick.models.config import PRESETS, VARIANTS, ModelConfig


@pytest.mark.parametrize(
    ("given", "label"),
    [
        ({}, "duin+dpsa"),
        ({"width": 16}, "duin+dpsa"),
        ({"dpsa": False}, "duin"),
        ({"name": "duin"}, "duin"),
        ({"name": "din"}, "din"),
        ({"name": "din", "trigger": True, "dpsa": "phase2"}, "din+trigger+phase2"),
        ({"name": "dihn", "trigger": True}, "dihn"),
    ],
)
def test_only_the_default_model_has_dpsa_unasked(given, label):
    assert TypeAdapter(ModelConfig).validate_python(given).label == label


def test_the_default_spelled_out_is_the_same_config():
    assert ModelConfig() == ModelConfig(name="duin", dpsa=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_labels_read_back(variant):
    label = ("din" if variant == "+trigger" else "duin") + variant
    assert ModelConfig.named(label).label == label


def test_a_label_keeps_the_sizes_of_its_base_but_not_its_mechanisms():
    base = ModelConfig(dpsa=True, ssl=False, counts=False, width=16, preset="paper")
    assert ModelConfig.named("din", base) == ModelConfig(name="din", counts=False, width=16, preset="paper")


def test_a_given_number_overrides_the_preset():
    config = ModelConfig(preset="paper", width=PRESETS["default"].width)
    assert config.hyperparameters == replace(PRESETS["paper"], width=PRESETS["default"].width)


def test_a_pinned_config_outlives_a_change_of_preset(monkeypatch):
    pinned, before = ModelConfig().pinned(), PRESETS["default"]
    monkeypatch.setitem(PRESETS, "default", PRESETS["paper"])
    assert pinned.hyperparameters == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "diin"}, "Did you mean"),
        ({"name": "my.module.Class"}, "package.module:Class"),
        ({"name": "din", "liem": False}, "model.liem is a setting of duin"),
        ({"preset": "huge"}, "model.preset"),
        ({"dpsa": "phase3"}, "model.dpsa"),
        ({"width": 36, "heads": 8}, "model.width must be a multiple"),
        ({"heads": 0}, "model.heads"),
        ({"head_layers": []}, "model.head_layers"),
        ({"tau": 0.0}, "model.tau"),
        ({"tau": float("nan")}, "model.tau"),
        ({"gamma": 1.5}, "model.gamma"),
        ({"alpha": -1.0}, "model.alpha"),
        ({"id_dropout": 1.0}, "model.id_dropout"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        ModelConfig(**settings)


@pytest.mark.parametrize(
    ("label", "message"), [("din+dspa", r"Unknown variant '\+dspa'"), ("", "Unknown model")]
)
def test_a_bad_label_is_named(label, message):
    with pytest.raises(InputError, match=message):
        ModelConfig.named(label)


def test_both_phases_by_name_are_dpsa():
    assert ModelConfig.named("din+phase1+phase2").label == "din+dpsa"


def test_an_unknown_key_is_refused():
    with pytest.raises(ValidationError, match="widht"):
        TypeAdapter(ModelConfig).validate_python({"widht": 8})


def test_reading_a_config_does_not_import_pytorch():
    check = "import sys, afterclick.models.config; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    ("label", "title"),
    [
        ("duin+dpsa", "duin+dpsa"),
        ("din-counts", "din without counts"),
        ("duin-ssl-counts+paper", "duin+paper without ssl or counts"),
    ],
)
def test_a_title_says_in_words_what_is_left_out(label, title):
    assert ModelConfig.named(label).title == title

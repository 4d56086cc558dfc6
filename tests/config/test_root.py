import pytest

from afterclick.config.load import parse_config


def recipe(**sections):
    return parse_config({"data": {"events": "e.csv"}, **sections}).recipe


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"events": "newer.csv"}},
        {"split": {"validation": "1d", "test": "1d"}},
        {"train": {"seed": 7, "workers": 4, "gpu": True}},
        {"gate": {"enabled": False}, "deploy": {"strategy": "replace"}},
        {"model": {"name": "duin", "dpsa": True}},
    ],
)
def test_a_retrain_keeps_its_recipe(change):
    assert recipe(**change) == recipe()


@pytest.mark.parametrize(
    "change", [{"model": {"name": "din"}}, {"features": {"history": 5}}, {"train": {"epochs": 1}}]
)
def test_another_model_is_another_recipe(change):
    assert recipe(**change) != recipe()

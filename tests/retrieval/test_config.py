import pytest

from afterclick.errors import InputError
from afterclick.retrieval.config import RetrievalConfig


def test_the_order_of_the_sources_makes_no_other_config():
    assert RetrievalConfig(sources=("titles", "sequence")) == RetrievalConfig(sources=("sequence", "titles"))


@pytest.mark.parametrize(
    "setting",
    [
        {"sources": ()},
        {"sources": ("titels",)},
        {"candidates": 0},
        {"half_life_days": float("nan")},
        {"lists": -1},
        {"text_model": "a/b", "sources": ("links",)},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"retrieval.{next(iter(setting))} "):
        RetrievalConfig(**setting)


def test_a_text_model_is_a_folder_beside_the_config_if_there_is_one_and_else_a_name(tmp_path):
    (tmp_path / "models/mini").mkdir(parents=True)
    found = [
        RetrievalConfig(text_model=name).relative_to(tmp_path) for name in ("./models/mini", "acme/mini")
    ]
    assert [config.text_model for config in found] == [str(tmp_path / "models/mini"), "acme/mini"]

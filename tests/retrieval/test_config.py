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
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"retrieval.{next(iter(setting))} "):
        RetrievalConfig(**setting)

import re
from pathlib import Path

import pytest

from afterclick.errors import InputError
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from tests.support.batches import SIZES, random_batch

MANUAL = Path(__file__).parents[2] / "docs" / "models.md"


def test_the_manuals_model_is_built_from_its_import_path(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    (tmp_path / "latest.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    model, batch = build_model(ModelConfig.named("latest:LatestClick+dpsa"), SIZES), random_batch()
    model(batch).loss(batch).backward()
    assert type(model).__name__ == "LatestClick"
    assert model.head.input.dpsa.phase1.condense[0].weight.grad.any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_such_package.models:Net", "Cannot import .* PYTHONPATH"),
        ("torch.nn:NoSuchClass", "Cannot import"),
        ("torch.nn:Linear", "not a subclass"),
        ("math:sqrt", "not a subclass"),
        ("afterclick.models.base:RankingModel", "no predict method"),
    ],
)
def test_an_import_path_that_is_no_model_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        build_model(ModelConfig(name=name), SIZES)

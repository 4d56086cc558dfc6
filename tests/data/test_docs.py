"""docs/data.md, against the code."""

import re
from pathlib import Path

import yaml

from afterclick.config.data import DataConfig
from afterclick.config.load import parse_config
from afterclick.data.columns import EVENT_COLUMNS, ITEM_COLUMNS
from afterclick.data.event_kinds import EVENT_KINDS

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text()


def test_every_setting_kind_and_column_is_described():
    names = [*DataConfig.model_fields, *EVENT_KINDS, *EVENT_COLUMNS, *ITEM_COLUMNS]

    assert [name for name in names if f"`{name}`" not in PAGE] == []


def test_the_configs_on_the_page_load():
    configs = [
        parse_config(yaml.safe_load(text)) for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    ]

    assert [len(config.data.events) for config in configs] == [2, 3, 1]

"""The shop's rules for a list. A rank request has them, and so does each scenario in the config."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from afterclick.config.filters import Filter, check_sizes

EVERY_SCENARIO = "*"
NEW_ITEM_SHARE = 0.05
MOST_BOOSTS, MOST_PINS, MOST_FIELDS = 10, 100, 64

_STRICT = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


def _period(value: object) -> object:
    if isinstance(value, bool) or (
        isinstance(value, str) and re.fullmatch(r"\d{1,5}(\.\d+)? ?[smhdw]", value)
    ):
        return value
    raise ValueError('give a period such as "30d" or "12h", true for ever, or false.')


def _distinct_places(pins: dict[str, int]) -> dict[str, int]:
    if len(set(pins.values())) < len(pins):
        raise ValueError("two items have the same place.")
    return pins


# YAML reads a key such as 71053 as a number.
_Name = Annotated[
    str,
    StringConstraints(min_length=1, max_length=256),
    BeforeValidator(lambda name: str(name) if type(name) is int else name),
]
_Pins = Annotated[
    dict[_Name, Annotated[int, Field(ge=1, le=10_000)]],
    Field(max_length=MOST_PINS, fail_fast=True),
    AfterValidator(_distinct_places),
]


class Boost(BaseModel):
    model_config = _STRICT

    filter: Filter
    factor: float = Field(ge=0, le=1000)


class Rules(BaseModel):
    model_config = _STRICT

    filter: Filter | None = None
    """Only items whose catalogue columns match, as in `{"brand": ["acme", "zed"], "price": {"max": 50}}`."""
    boost: Annotated[list[Boost], Field(max_length=MOST_BOOSTS, fail_fast=True)] | None = None
    """Each has a `filter` and a `factor`, by which its items count more or less in the order."""
    pin: _Pins | None = None
    """Items with their places, which count from 1."""
    exclude_purchased: Annotated[bool | str, BeforeValidator(_period)] | None = None
    """Leave out what the user has bought within a period, such as `30d`, or ever, if it is `true`."""
    one_per_group: bool | None = None
    """Return one item of each `group_id`. Default: true for retrieved lists, and false for `candidates`."""
    new_item_share: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The share of a retrieved list's places that new items get. Default: 0.05."""
    fields: Annotated[list[_Name], Field(max_length=MOST_FIELDS, fail_fast=True)] | None = None
    """Catalogue columns to return with each item."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.boost:
            check_sizes([*filter(None, [self.filter]), *(boost.filter for boost in self.boost)])
        return self


def _has_scenarios(rules: object) -> object:
    for name in rules if isinstance(rules, dict) else ():
        if name in Rules.model_fields:
            raise ValueError(f'put {name} under the name of a scenario, or under "{EVERY_SCENARIO}" for all.')
    return rules


ScenarioRules = Annotated[dict[_Name, Rules], BeforeValidator(_has_scenarios)]


def rules_for(scenario: str | None, by_scenario: Mapping[str, Rules]) -> dict[str, Rules]:
    """Those that hold in a scenario, the more general first, each by its path in the config."""
    names = EVERY_SCENARIO, scenario or EVERY_SCENARIO
    return {f"rules.{name}.": by_scenario[name] for name in names if name in by_scenario}

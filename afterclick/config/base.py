"""What every section of the config shares."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str) -> timedelta:
    """Of a number and a unit, such as 30d."""
    return timedelta(**{_UNITS[text[-1]]: float(text[:-1])})


def _as_duration(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?[smhdw]", value.strip()):
        return parse_duration(value.strip())
    return value


Duration = Annotated[timedelta, BeforeValidator(_as_duration), Field(gt=timedelta(0))]


class Section(BaseModel):
    """The docstring under each field becomes its entry in the config reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

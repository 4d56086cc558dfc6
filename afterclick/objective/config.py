"""The config's `objective`."""

from typing import Literal

Objective = Literal["clicks", "purchases", "gmv"]

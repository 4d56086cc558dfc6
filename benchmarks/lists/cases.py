"""What a system is asked, and the task folders that the questions come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Case:
    user_id: str
    trigger_ids: Sequence[str]
    wanted: Sequence[str]  # what the list should hold
    clicks: Sequence[str] = ()  # the user's latest, ending with the trigger
    time: pd.Timestamp | None = None


Recommend = Callable[[Case, int], list[str]]  # a case and k, to item ids in order
Figures = dict[str, float | int | None]


@dataclass(frozen=True)
class Task:
    """A folder with afterclick.yaml, events.parquet to learn from, and a later test.parquet.

    A task of orders has an order_id on each event, and items.parquet.
    """

    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "afterclick.yaml"

    @cached_property
    def train(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "events.parquet")

    @cached_property
    def test(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "test.parquet")

    @cached_property
    def items(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "items.parquet")

    @property
    def is_orders(self) -> bool:
        return "order_id" in self.test and not (self.test.event == "click").any()

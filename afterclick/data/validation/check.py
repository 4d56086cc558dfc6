"""How a check is declared: which rows it looks at, what it measures there, and the limits on that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from afterclick.data.validation.result import DataCheck, Status

COUNT = ",.0f"

# `share` is that of the rows where a column is true, and `missing` that of the rows where it is null.
Statistic = Literal["rows", "share", "missing", "mean", "sum", "max", "distinct"]


@dataclass(frozen=True)
class Rows:
    """A query of the workspace, under the name that the Data Docs give it."""

    name: str
    query: str
    is_cheap: bool = False  # to run several times; the result of any other query is stored


@dataclass(frozen=True)
class Limits:
    name: str
    advice: str | Callable[[float], str]  # a function if it takes a query, so that a pass costs nothing
    low: float | None = None
    high: float | None = None
    severity: Literal["warning", "failed"] = "failed"
    fatal: float | None = None  # a wider limit, past which a warning becomes a failure
    style: str = ".2%"

    def levels(self) -> dict[Status, tuple[float | None, float | None]]:
        """The bounds past which the check has each status, the mildest first."""
        levels: dict[Status, tuple[float | None, float | None]] = {self.severity: (self.low, self.high)}
        if self.fatal is not None:
            levels["failed"] = (self.fatal, None) if self.high is None else (None, self.fatal)
        return levels

    def describe(self, low: float | None, high: float | None) -> str:
        bounds = {"at least": low, "at most": high}
        return " and ".join(f"{word} {b:{self.style}}" for word, b in bounds.items() if b is not None)

    def report(self, value: float, status: Status) -> DataCheck:
        advice = "" if status == "passed" else self.advice
        return DataCheck(
            name=self.name,
            status=status,
            observed=f"{value:{self.style}}",
            expected=self.describe(self.low, self.high),
            advice=advice(value) if callable(advice) else advice,
        )

    def compare(self, value: float) -> DataCheck:
        """For a figure that is no statistic of a table's rows, such as the number of unread files."""
        status: Status = "passed"
        for level, (low, high) in self.levels().items():
            if (low is not None and value < low) or (high is not None and value > high):
                status = level
        return self.report(value, status)


@dataclass(frozen=True, kw_only=True)
class RowCheck(Limits):
    """A check that Great Expectations makes."""

    rows: Rows
    statistic: Statistic = "share"
    column: str = ""

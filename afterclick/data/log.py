"""A validated log, stored so that the events of each visitor and each customer lie in one partition."""

from dataclasses import asdict, dataclass
from typing import Self

import pyarrow as pa

from afterclick.storage import Location


@dataclass(frozen=True, kw_only=True)
class LogSummary:
    events: dict[str, int]  # by kind
    users: int
    items: int
    first: int
    last: int
    validation_from: int
    test_from: int
    sampled: bool  # the evaluated negatives are sampled, so scores are not calibrated
    fingerprint: str
    received_before: int | None = None  # holds the server's own events up to this instant, if any
    forgettings: int = -1  # it holds nobody who was forgotten up to this number
    refit: bool = False  # once judged, the model is to learn from validation and test too


@dataclass(frozen=True)
class Log:
    """events/*.parquet in ASSEMBLED_EVENTS columns, items.parquet, users.parquet and summary.json."""

    location: Location
    summary: LogSummary

    @classmethod
    def open(cls, location: Location) -> Self:
        return cls(location, LogSummary(**(location / "summary.json").read_json()))

    def save_summary(self) -> None:
        (self.location / "summary.json").write_json(asdict(self.summary))

    def partitions(self) -> list[Location]:
        return (self.location / "events").children()

    def items(self) -> pa.Table:
        """What its files list, plus a bare row for every other item or trigger that the events name."""
        return (self.location / "items.parquet").read_parquet()

    def users(self) -> pa.Table:
        """User profiles; empty when the config names none."""
        return (self.location / "users.parquet").read_parquet()

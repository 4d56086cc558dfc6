"""The `split` section: which requests train, validate and test."""

from datetime import datetime
from typing import Self

from pydantic import model_validator

from afterclick.config.base import Duration, Section


class SplitConfig(Section):
    """Two dates or two durations. With neither, requests are split 80/10/10 by time, and a refit follows."""

    window: Duration | None = None
    """How much of the log's end to use. Default: 90 days, or 1 million events; with the keys below, all."""
    validation_from: datetime | None = None
    """Requests from this instant on validate. Without an offset it is in `data.time_zone`."""
    test_from: datetime | None = None
    """Requests from this instant on test."""
    validation: Duration | None = None
    """A rolling split: the length of the validation window, which ends where the test starts."""
    test: Duration | None = None
    """A rolling split: the length of the test window, which ends with the log."""

    @model_validator(mode="before")
    @classmethod
    def _unwrap_rolling(cls, value: object) -> object:
        return value["rolling"] if isinstance(value, dict) and list(value) == ["rolling"] else value

    @model_validator(mode="after")
    def _is_one_pair(self) -> Self:
        given = {name for name, value in self if value is not None} - {"window"}
        if given not in (set(), {"validation_from", "test_from"}, {"validation", "test"}):
            raise ValueError("give both validation_from and test_from, or both validation and test")
        return self

    @property
    def is_explicit(self) -> bool:
        return self.test_from is not None or self.test is not None

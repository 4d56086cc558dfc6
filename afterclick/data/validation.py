"""What checking a log found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from afterclick.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    status: Literal["passed", "warning", "failed"]
    observed: str
    expected: str
    advice: str = ""  # what to do about a warning or a failure, with a few offending rows


@dataclass(frozen=True, kw_only=True)
class Validation:
    ok: bool
    events: dict[str, int]  # usable events by kind, without those that we made up
    users: int
    items: int
    first: str | None  # ISO, UTC
    last: str | None
    rejected: int
    rejected_by_reason: dict[str, int]
    rejected_file: str | None
    duplicates: int
    window_from: str | None = None  # where split.window left older events out
    requests: dict[str, int]  # by part
    validation_from: str | None
    test_from: str | None
    sampled: bool  # the evaluated negatives are sampled
    checks: list[Check]
    notes: list[str]  # decisions that the user should know of

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class InvalidLogError(InputError):
    """The log was read, and failed a check."""

    def __init__(self, validation: Validation) -> None:
        failed = [check for check in validation.checks if check.status == "failed"]
        lines = [f"{c.name}: found {c.observed}, expected {c.expected}. {c.advice}" for c in failed]
        if validation.rejected_file:
            lines.append(f"Every unusable row is in {validation.rejected_file}.")
        super().__init__("\n".join(lines))
        self.validation = validation

    def __reduce__(self) -> tuple[type, tuple[Validation]]:
        return type(self), (self.validation,)  # so that it survives the way out of a worker process

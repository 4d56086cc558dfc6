"""What checking a log found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from afterclick.data.read.accounts import Account
from afterclick.errors import InputError

UNREAD_FILES = "Files that were not read"  # may be why another check fails

Status = Literal["passed", "warning", "failed"]


@dataclass(frozen=True, kw_only=True)
class DataCheck:
    name: str
    status: Status
    observed: str
    expected: str
    advice: str = ""  # what to do about a warning or a failure, with a few offending rows


@dataclass(frozen=True, kw_only=True)
class Validation:
    ok: bool
    events: dict[str, int]  # usable events by kind, without those that we made up
    users: int
    items: int
    anonymous_share: float = 0  # of the events
    orders: int = 0
    value: float = 0  # of the purchases
    refunded: float = 0
    revenue: float = 0
    catalogue: dict[str, int] = field(default_factory=dict)  # its items, and how many have each column
    tables: dict[str, Account] = field(default_factory=dict)  # what became of each one's files and rows
    first: str | None  # ISO, UTC
    last: str | None
    rejected: int
    rejected_by_reason: dict[str, int]
    rejected_file: str | None
    duplicates: int
    window_from: str | None = None  # where split.window left older events out
    requests: dict[str, int]  # by split
    validation_from: str | None
    test_from: str | None
    sampled: bool  # the evaluated negatives are sampled
    checks: list[DataCheck]
    notes: list[str]  # decisions that the user should know of
    data_docs: str | None = None  # the page, if it was written

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class InvalidLogError(InputError):
    """The log was read, and failed a check."""

    def __init__(self, validation: Validation) -> None:
        failed = [check for check in validation.checks if check.status == "failed"]
        lines = [f"{c.name}: found {c.observed}, expected {c.expected}. {c.advice}" for c in failed]
        lines += [f"{c.name}: {c.advice}" for c in validation.checks if c.name == UNREAD_FILES and c.advice]
        if validation.rejected_file:
            lines.append(f"Every unusable row is in {validation.rejected_file}.")
        if validation.data_docs:
            lines.append(f"The Data Docs are in {validation.data_docs}.")
        super().__init__("\n".join(lines))
        self.validation = validation

    def __reduce__(self) -> tuple[type, tuple[Validation]]:
        return type(self), (self.validation,)  # so that it survives the way out of a worker process

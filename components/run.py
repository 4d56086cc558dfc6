"""A run's folder in storage, which is all that its steps share."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from afterclick.clock import to_datetime, wall_clock
from afterclick.config.root import Config
from afterclick.errors import AfterclickError
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.store.deployment_rules import ABANDONED_AFTER

FORMAT = 1

KEPT_RUNS = 20
KEPT_DATASETS = 2


def timestamp(instant: int) -> str:
    """For names that sort by time."""
    return f"{to_datetime(instant):%Y%m%d-%H%M%S-%f}"


@dataclass(frozen=True)
class Run:
    settings: Settings
    name: str

    @classmethod
    def new(cls, settings: Settings) -> Self:
        return cls(settings, f"{timestamp(wall_clock())}-{secrets.token_hex(2)}")

    @classmethod
    def newest_first(cls, settings: Settings) -> list[Self]:
        folders = (Location(settings.storage_url) / "runs").children()
        return [cls(settings, folder.name) for folder in reversed(folders)]

    @property
    def folder(self) -> Location:
        return Location(self.settings.storage_url) / "runs" / self.name

    @property
    def log(self) -> Location:
        return self.folder / "log"

    @property
    def server_events(self) -> Location:
        return self.folder / "server-events"

    @property
    def dataset(self) -> Location:
        return self.folder / "dataset"

    @property
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def evaluation(self) -> Location:
        return self.folder / "evaluation"

    @property
    def report(self) -> Location:
        return self.folder / "report.html"

    @cached_property
    def config(self) -> Config:
        return Config.model_validate(self.read("config"))

    def write(self, name: str, content: dict[str, Any]) -> None:
        (self.folder / f"{name}.json").write_json({"format": FORMAT, "content": content})

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def read(self, name: str) -> dict[str, Any]:
        record = (self.folder / f"{name}.json").read_json()
        if record["format"] > FORMAT:
            raise AfterclickError(f"Run {self.name} was written by a newer afterclick. Upgrade this one.")
        return dict(record["content"])

    def finish(self, status: str, reason: str) -> None:
        """Record how the run ended, and delete what neither it nor the runs before it still need."""
        self.write("outcome", {"status": status, "reason": reason})
        with suppress(OSError):  # another run may be deleting the same files; the next one will try again
            self._tidy()

    def _tidy(self) -> None:
        finished = 0
        for run in self.newest_first(self.settings):
            if run.has("outcome"):
                finished += 1
                if finished > KEPT_RUNS:
                    run.folder.delete()
                else:
                    run.delete_working_files(keep_dataset=finished <= KEPT_DATASETS)
            elif run.name < timestamp(wall_clock() - ABANDONED_AFTER):
                run.folder.delete()

    def delete_working_files(self, *, keep_dataset: bool = False) -> None:
        """What remains is small: the records, the report, the predictions and the rejected rows."""
        for location in (self.server_events, self.log, self.model, *([] if keep_dataset else [self.dataset])):
            location.delete()

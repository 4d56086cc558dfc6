"""A run's folder in storage, which is all that its steps share."""

import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from afterclick.clock import to_datetime, wall_clock
from afterclick.config.deploy import DeployConfig
from afterclick.config.recipe import Recipe
from afterclick.config.root import Config
from afterclick.deployment.runs import Plan
from afterclick.deployment.transitions import ABANDONED_AFTER
from afterclick.errors import AfterclickError
from afterclick.features.spec import FeatureSpec
from afterclick.settings import Settings
from afterclick.storage import Location

FORMAT = 2

KEPT_RUNS = 20
KEPT_DATASETS = 2  # for `export-feast`; so is the live one, and that of any version that has yet to go live


def timestamp(instant: int) -> str:
    """For names that sort by time."""
    return f"{to_datetime(instant):%Y%m%d-%H%M%S-%f}"


class Records:
    """A folder of JSON records, each written by one step."""

    @property
    def folder(self) -> Location:
        raise NotImplementedError

    def write(self, name: str, content: dict[str, Any]) -> None:
        (self.folder / f"{name}.json").write_json({"format": FORMAT, "content": content})

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def read(self, name: str) -> dict[str, Any]:
        record = (self.folder / f"{name}.json").read_json()
        if record["format"] > FORMAT:
            raise AfterclickError(f"{self.folder.url} was written by a newer afterclick. Upgrade this one.")
        return dict(record["content"])


@dataclass(frozen=True)
class Challenger(Records):
    """One of the models that a run trains."""

    location: Location
    recipe_name: str
    recipe: Recipe
    deploy: DeployConfig
    dataset: Location  # shared with the run's other models that have the same features

    @property
    def folder(self) -> Location:
        return self.location

    @property
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def evaluation(self) -> Location:
        return self.folder / "evaluation"

    @property
    def report(self) -> Location:
        return self.folder / "report.html"

    @property
    def version(self) -> str:
        """Its name, from the gate on."""
        return str(self.read("version")["name"])


@dataclass(frozen=True)
class Run(Records):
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

    @cached_property
    def config(self) -> Config:
        return Config.model_validate(self.read("config"))

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.read("plan"))

    @cached_property
    def challengers(self) -> list[Challenger]:
        """The first has the run's own folder, and each other one a folder under `recipes`."""
        challengers, datasets = list[Challenger](), dict[FeatureSpec, Location]()
        for planned in self.plan.models:
            recipe = self.plan.recipes[planned.recipe]
            folder = self.folder / "recipes" / planned.recipe if challengers else self.folder
            dataset = datasets.setdefault(recipe.features, folder / "dataset")
            challengers.append(Challenger(folder, planned.recipe, recipe, planned.deploy, dataset))
        return challengers

    def finish(self, outcome: dict[str, Any], waiting: Collection[str] = ()) -> None:
        """Record how the run ended, and delete what neither it nor the runs before it still need.

        `waiting` names the runs whose features are live, or have a version that a person may yet put live.
        """
        self.write("outcome", outcome)
        with suppress(OSError):  # another run may be deleting the same files; the next one will try again
            self._tidy(waiting)

    def _tidy(self, waiting: Collection[str]) -> None:
        finished = 0
        for run in self.newest_first(self.settings):
            if run.has("outcome"):
                finished += 1
                if finished > KEPT_RUNS and run.name not in waiting:
                    run.folder.delete()
                else:
                    run.delete_working_files(keep_dataset=finished <= KEPT_DATASETS or run.name in waiting)
            elif run.name < timestamp(wall_clock() - ABANDONED_AFTER) and run.name not in waiting:
                run.folder.delete()

    def delete_working_files(self, *, keep_dataset: bool = False) -> None:
        """What remains is small: the records, the reports, predictions, Data Docs and rejected rows."""
        self.server_events.delete()
        self.log.delete()
        for folder in (self.folder, *(self.folder / "recipes").children()):
            (folder / "model").delete()
            if not keep_dataset:
                (folder / "dataset").delete()

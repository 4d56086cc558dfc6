"""What is live: the versions, the champion, the experiments and the holdouts."""

from typing import Any, Literal

from pydantic import BaseModel

from afterclick.config.deploy import DeployConfig
from afterclick.config.metric import MIN_DAYS, PrimaryMetric
from afterclick.config.recipe import Recipe
from afterclick.config.rules import Rules
from afterclick.errors import InputError
from afterclick.features.spec import FeatureSpec

FORMAT = 2

# The built-in version that keeps the caller's order. It is its own recipe, and has no bundle.
PASSTHROUGH = "passthrough"
CHAMPION, CONTROL, TREATMENT, HOLDOUT = "champion", "control", "treatment", "holdout"

# The assignment hash has this many values, so every share is a whole number of them.
BUCKETS = 10_000


class Version(BaseModel):
    """A trained model, whether or not the gate passed it."""

    name: str
    recipe: str
    label: str
    spec: FeatureSpec
    trained_until: int
    passed: bool
    compared_with: str | None  # the incumbent that the gate saw
    reasons: list[str] = []
    metrics: dict[str, Any] = {}  # a few headline figures, such as "auc"; the bundle has them all
    created_at: int = 0
    has_bundle: bool = True
    run: str | None = None  # the versions of one run learnt from the same data
    reached: Literal["queue", "users"] | None = None  # the furthest that it has got
    awaits_features: bool = False  # its data set goes online only when it is about to serve


class Study(BaseModel):
    """What experiments and holdouts share. The name is also the seed of the assignment hash."""

    name: str
    share: float
    metric: PrimaryMetric
    min_days: float = MIN_DAYS  # before a verdict in its favour
    started_at: int
    first_period: int
    ended_at: int | None = None
    end_period: int | None = None  # the first period after it
    outcome: str | None = None

    @property
    def running(self) -> bool:
        return self.end_period is None


class Ramp(BaseModel):
    at: int
    share: float


class Experiment(Study):
    arms: dict[str, str]  # the version of each arm, control first; `share` is per arm
    auto_stop: bool
    ramps: list[Ramp] = []  # every share that it has had, oldest first; format 1 kept only the last


class Holdout(Study):
    version: str
    # The holdouts that were running when this one began. Their users never join it, even after those end.
    behind: list[str]
    buckets: int  # how many hash values it takes among the remaining users to make up `share` of all
    frozen: str | None = None  # why it is no longer retrained


class Waiting(BaseModel):
    """A version whose experiment starts when the running one ends."""

    version: str
    config: DeployConfig


class Change(BaseModel):
    at: int  # wall time even on a replay, so that the change log reads in order
    action: str
    reason: str


class Outcome(BaseModel):
    """How a deployment ended."""

    status: Literal["live", "queued", "skipped"]
    reason: str


class Route(BaseModel):
    """One slice of the traffic."""

    arm: str
    study: str | None
    version: str
    share: float  # of all users


class State(BaseModel):
    format: int = FORMAT
    revision: int = 0
    # Goes up whenever a study starts or ends. Every request is logged with the period that routed it, so
    # reports tell before from during exactly, however late a replica heard of the change.
    period: int = 0
    champion: str | None = None
    former_champions: list[str] = []  # newest last
    experiments: dict[str, Experiment] = {}
    holdouts: dict[str, Holdout] = {}
    queue: list[Waiting] = []
    versions: dict[str, Version] = {}
    recipes: dict[str, Recipe] = {}
    tried: list[str] = []  # every recipe that has been live or queued
    outdated: list[str] = []  # recipes whose code has changed, as the latest run found
    rules: dict[str, Rules] = {}  # by scenario
    tried_rules: list[str] = []  # a digest of each set of rules that has been live
    last_number: int = 0
    reserved: dict[str, int] = {}  # names that runs have taken and not yet recorded, with the wall time

    @property
    def experiment(self) -> Experiment | None:
        """The one that is running, which can only be the latest."""
        latest = next(reversed(self.experiments.values()), None)
        return latest if latest and latest.running else None

    @property
    def running_holdouts(self) -> list[Holdout]:
        return [holdout for holdout in self.holdouts.values() if holdout.running]

    @property
    def routes(self) -> list[Route]:
        routes = [
            Route(arm=HOLDOUT, study=holdout.name, version=holdout.version, share=holdout.share)
            for holdout in self.running_holdouts
        ]
        if experiment := self.experiment:
            share = experiment.share * (1 - sum(route.share for route in routes))
            routes += [
                Route(arm=arm, study=experiment.name, version=version, share=round(share, 8))
                for arm, version in experiment.arms.items()
            ]
        if self.champion is None:
            return routes
        rest = round(1 - sum(route.share for route in routes), 8)
        return [Route(arm=CHAMPION, study=None, version=self.champion, share=rest), *routes]

    @property
    def live_versions(self) -> list[str]:
        """Every version that some user is routed to, champion first. May include `PASSTHROUGH`."""
        return list(dict.fromkeys(route.version for route in self.routes))

    @property
    def versions_in_use(self) -> list[str]:
        """The live ones, then the queued ones."""
        return [*self.live_versions, *(waiting.version for waiting in self.queue)]

    @property
    def live_recipes(self) -> list[str]:
        return list(dict.fromkeys(map(self.recipe, self.live_versions)))

    @property
    def live_specs(self) -> list[FeatureSpec]:
        """The feature definitions that must be kept fresh."""
        names = (name for name in self.versions_in_use if name != PASSTHROUGH)
        return list(dict.fromkeys(self.versions[name].spec for name in names))

    def recipe(self, version: str) -> str:
        return PASSTHROUGH if version == PASSTHROUGH else self.versions[version].recipe

    def label(self, version: str) -> str:
        return "the caller's order" if version == PASSTHROUGH else self.versions[version].label

    def incumbent(self, recipe: str) -> str | None:
        """What the gate compares a new model with: the model of its recipe in use, else the champion."""
        return next((name for name in self.versions_in_use if self.recipe(name) == recipe), self.champion)

    def siblings(self, version: str) -> list[str]:
        """The version, and the others of its run that have served."""
        run = self.versions[version].run if version in self.versions else None
        return (
            [name for name, v in self.versions.items() if v.run == run and v.reached == "users"]
            if run
            else [version]
        )

    def lineage(self, recipe: str) -> str:
        """What a recipe shares with its successors, which have the same settings and newer code."""
        return self.recipes[recipe].canonical_settings if recipe in self.recipes else recipe

    def is_upgrade(self, recipe: str, earlier: str) -> bool:
        """Whether only afterclick's own code tells two recipes apart, so that no person chose the newer."""
        new, old = self.recipes.get(recipe), self.recipes.get(earlier)
        same_lineage = recipe != earlier and self.lineage(recipe) == self.lineage(earlier)
        return bool(same_lineage and new and old and new.source == old.source)

    def reads_feast(self, version: str) -> bool:
        return version in self.versions and bool(self.versions[version].spec.feast_features)

    def is_retired(self, recipe: str) -> bool:
        """Whether it was stopped, rolled back or replaced, or is an upgrade of a recipe that was."""
        if recipe in map(self.recipe, self.versions_in_use):
            return False
        if self.champion and self.is_upgrade(recipe, self.recipe(self.champion)):
            # Leaving the queue does not count, or the champion would never be retrained again.
            return any(v.recipe == recipe and v.reached == "users" for v in self.versions.values())
        rivals = [route.version for route in self.routes if route.arm != HOLDOUT]
        rivals += [waiting.version for waiting in self.queue]
        if recipe in self.tried:
            return True
        if any(self.is_upgrade(recipe, self.recipe(version)) for version in rivals):
            return False
        return any(self.is_upgrade(recipe, earlier) for earlier in self.tried)

    def note_use(self) -> None:
        """Remember how far each version and recipe in use has got."""
        live = self.live_versions
        for name in self.versions_in_use:
            if name != PASSTHROUGH:
                self.versions[name].reached = "users" if name in live else "queue"
        self.tried = list(dict.fromkeys([*self.tried, *map(self.recipe, self.versions_in_use)]))

    def experiment_named(self, name: str) -> Experiment:
        if name not in self.experiments:
            raise InputError(f"There is no experiment named {name!r}. {_known(list(self.experiments))}")
        return self.experiments[name]

    def holdout_named(self, name: str) -> Holdout:
        if name not in self.holdouts:
            raise InputError(f"There is no holdout named {name!r}. {_known(list(self.holdouts))}")
        return self.holdouts[name]


def _known(names: list[str]) -> str:
    return f"The latest are: {', '.join(names[-5:])}." if names else "None has been started."

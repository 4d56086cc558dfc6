"""The models that a replica answers with. New ones are loaded and warmed before any request reaches them."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from afterclick.clock import Clock
from afterclick.data.columns import ITEM_COLUMNS
from afterclick.deployment.state import CHAMPION, PASSTHROUGH, State
from afterclick.errors import AfterclickError
from afterclick.experiments.assignment import Assignment, assign
from afterclick.features.history.row import History
from afterclick.features.spec import FeatureSpec
from afterclick.inference.bundle import BundleError, bundle_location, load_bundle
from afterclick.inference.candidates import Model
from afterclick.online.snapshots import Snapshots
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, rank
from afterclick.settings import Settings

RETRY_SECONDS = 10.0
_WARM_UP_REQUESTS = 4

logger = logging.getLogger(__name__)


class NotReadyError(AfterclickError):
    """No model can answer."""


@dataclass(frozen=True)
class LoadedModels:
    """A request reads them once, so a switch never shows it half of a change."""

    state: State = field(default_factory=State)
    models: Mapping[str, Model] = field(default_factory=dict)  # by the live version that each answers for
    errors: Mapping[str, str] = field(default_factory=dict)  # why a live version did not load

    @property
    def specs(self) -> list[FeatureSpec]:
        """The feature definitions to keep fresh: the live versions', and those of their stand-ins."""
        in_use = [model.spec for model in self.models.values() if model.scorer]
        if PASSTHROUGH in self.state.live_versions:
            in_use.append(_passthrough_spec(self.state))
        return list(dict.fromkeys([*self.state.live_specs, *in_use]))

    @property
    def champion(self) -> Model:
        if self.state.champion is None:
            raise NotReadyError("No model is live yet. Train one with 'afterclick run'.")
        if self.state.champion not in self.models:
            raise NotReadyError(self.errors[self.state.champion])
        return self.models[self.state.champion]

    def route(self, user_id: str) -> tuple[Assignment, Model]:
        assignment = assign(self.state, user_id)
        model = self.models.get(assignment.version) or self.champion
        if self.state.recipe(model.version) != self.state.recipe(assignment.version):
            # Counting this user in the arm would credit it with another model's results.
            assignment = assignment._replace(arm=CHAMPION, experiment=None, holdout=None)
        return assignment, model


class Loader:
    def __init__(self, settings: Settings, snapshots: Snapshots, clock: Clock) -> None:
        self._settings = settings
        self._snapshots = snapshots
        self._clock = clock
        self._failures: dict[str, tuple[float, str]] = {}  # when to try again, and what went wrong

    def load(self, state: State, before: LoadedModels) -> LoadedModels:
        """The models for this state. Where a version does not load, an older one stands in."""
        loaded = {model.version: model for model in before.models.values()}
        models, errors = {}, {}
        for version in state.live_versions:
            model = loaded.get(version) or self._attempt(version, state)
            if model is None:
                errors[version] = self._failures[version][1]
                model = self._stand_in(version, state, before)
            if model is not None:
                models[version] = self._current(model, state)
        return LoadedModels(state, models, errors)

    def _stand_in(self, version: str, state: State, before: LoadedModels) -> Model | None:
        for model in before.models.values():
            if state.recipe(model.version) == state.recipe(version):
                return model
        if version != state.champion:
            return None
        if before.state.champion in before.models:
            return before.champion
        attempts = (self._attempt(former, state) for former in reversed(state.former_champions))
        return next(filter(None, attempts), None)

    def _current(self, model: Model, state: State) -> Model:
        """The same model, on today's catalogue."""
        catalogue = self._snapshots.catalogue
        if model.scorer is None:
            return self._passthrough(state)
        if model.catalogue is catalogue:
            return model
        is_bound = catalogue.agrees_with(model.catalogue, _bound_columns(model.spec))
        return replace(
            model,
            catalogue=catalogue,
            scorer=model.scorer if is_bound else model.scorer.ranker.bind(catalogue),
        )

    def _passthrough(self, state: State) -> Model:
        return Model(PASSTHROUGH, _passthrough_spec(state), self._snapshots.catalogue, None)

    def _attempt(self, version: str, state: State) -> Model | None:
        if version == PASSTHROUGH:
            return self._passthrough(state)
        retry_at, earlier_fault = self._failures.get(version, (0.0, None))
        if time.monotonic() < retry_at:
            return None
        try:
            return self._load(version)
        except Exception as error:  # storage can fail in any way, and so can a user's own model class
            fault = str(
                error if isinstance(error, BundleError) else f"Bundle {version} does not load: {error}"
            )
            if fault != earlier_fault:
                logger.error("%s", fault)
            self._failures[version] = (time.monotonic() + RETRY_SECONDS, fault)
            return None

    def _load(self, version: str) -> Model:
        location = bundle_location(self._settings, version)
        bundle, catalogue, now = load_bundle(location), self._snapshots.catalogue, self._clock()
        model = Model(version, bundle.ranker.spec, catalogue, bundle.ranker.bind(catalogue))
        aggregates = self._snapshots.aggregates(model.spec)
        # Every stage runs once, retrieval too, so that no shopper waits for a compiler.
        retrieved = RankRequest(user_id="warm-up", explain=True)
        given = [retrieved.model_copy(update=sample) for sample in bundle.info.warm_up[:_WARM_UP_REQUESTS]]
        for request in [*given, retrieved]:
            ranking = rank(request, model, aggregates, History(), now, Stopwatch())
            if not all(math.isfinite(item["score"]) for item in ranking.items):
                raise BundleError.about(location, "its scores are not finite")
        return model


def _bound_columns(spec: FeatureSpec) -> list[str]:
    """What a scorer reads of the catalogue in advance. Each request looks up prices and stock for itself."""
    usual = (name for name in ITEM_COLUMNS if name not in ("price", "available"))
    return [*usual, spec.attribute, *spec.item_columns, *(column.name for column in spec.typed("item"))]


def _passthrough_spec(state: State) -> FeatureSpec:
    """A live model's, so that all arms derive triggers and retrieve items alike; else the latest to pass."""
    passed = [version.spec for version in reversed(state.versions.values()) if version.passed]
    return [*state.live_specs, *passed, FeatureSpec()][0]

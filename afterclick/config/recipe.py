"""What a model is, whatever data it learns from: its resolved settings, and the versions of its code."""

import ast
import hashlib
import inspect
import json
import sys
from dataclasses import asdict, fields
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from afterclick.errors import InputError
from afterclick.features.spec import FeatureSpec
from afterclick.models.config import MODELS, ModelConfig
from afterclick.objective.config import Objective
from afterclick.retrieval.config import RetrievalConfig
from afterclick.training.config import TrainConfig

# Raise a number when the same settings come to mean another model. Its recipes then get successors,
# which are tested against the old bundles. "layers" is what all networks share, and "features" is
# the sequences and relations. Dense features have versions of their own.
CODE_VERSIONS = {
    "features": 1,
    "retrieval": 1,
    "training": 2,
    "layers": 1,
    "dpsa": 1,
    "sales": 1,
    **{name: model.version for name, model in MODELS.items()},
}

_PER_RUN = ("seed", "workers", "gpu")  # keys of `train` that make no other recipe


class Recipe(BaseModel):
    """The settings stay plain JSON, so that they can be read even after a release has dropped one."""

    model_config = ConfigDict(frozen=True)

    features: FeatureSpec
    model: dict[str, Any]
    train: dict[str, Any]
    retrieval: dict[str, Any] = {}
    objective: Objective = "clicks"
    code: dict[str, int]
    source: str | None = None  # a hash of the modules that define a model class of the user's own

    @classmethod
    def of(
        cls,
        features: FeatureSpec,
        model: ModelConfig,
        train: TrainConfig,
        retrieval: RetrievalConfig | None = None,
        objective: Objective = "clicks",
    ) -> Self:
        own, source = ([model.name], None) if model.name in MODELS else _custom_class(model.name)
        parts = ["features", "retrieval", "training", "layers", *own, *(["dpsa"] if model.dpsa else [])]
        code = {part: CODE_VERSIONS[part] for part in parts}
        if objective != "clicks":
            code["sales"] = CODE_VERSIONS["sales"]
        if model.counts or objective != "clicks":
            from afterclick.features.definitions import CANDIDATE_FEATURES, REQUEST_FEATURES  # late: Numba

            # No declaration is ever removed, so their number is a version.
            code["dense"] = len(CANDIDATE_FEATURES.features) + len(REQUEST_FEATURES.features)
        return cls(
            features=features,
            model=_as_json(model.pinned()),
            train={key: value for key, value in _as_json(train).items() if key not in _PER_RUN},
            retrieval=_as_json(retrieval or RetrievalConfig()),
            objective=objective,
            code=code,
            source=source,
        )

    @property
    def name(self) -> str:
        """For a recipe that is new. A known one keeps its name when a release adds a setting."""
        return _digest([self.canonical_settings, self.source, self.code])

    @property
    def canonical_settings(self) -> str:
        """Equal for recipes that differ only in code. A key newer than the recipe takes its default."""
        try:
            model, train = _as_json(self.model_settings().pinned()), _as_json(self.train_settings())
            retrieval = _as_json(self.retrieval_settings())
        except InputError:
            model, train, retrieval = dict(self.model), self.train, self.retrieval
        model.pop("preset", None)  # all its numbers are spelled out
        features = asdict(self.features)
        if not self.features.typed_columns:
            del features["typed_columns"]  # so that the recipes from before that key keep their names
        objective = [] if self.objective == "clicks" else [self.objective]
        return json.dumps([features, model, train, retrieval, *objective], sort_keys=True)

    def is_same(self, other: "Recipe") -> bool:
        return self.name == other.name

    def today(self) -> "Recipe | None":
        """These settings with today's code: the same recipe, its successor, or None if they no longer fit."""
        try:
            return Recipe.of(
                self.features,
                self.model_settings(),
                self.train_settings(),
                self.retrieval_settings(),
                self.objective,
            )
        except InputError:
            if ":" in self.model["name"]:
                raise  # the user's class is missing here, which they can mend
            return None

    def model_settings(self) -> ModelConfig:
        return ModelConfig(**_known(self.model, ModelConfig))

    def retrieval_settings(self) -> RetrievalConfig:
        return RetrievalConfig(**_known(self.retrieval, RetrievalConfig))

    def train_settings(self, run: TrainConfig | None = None) -> TrainConfig:
        """With the seed and the hardware of `run`."""
        per_run = {key: getattr(run or TrainConfig(), key) for key in _PER_RUN}
        return TrainConfig(**_known(self.train, TrainConfig) | per_run)


def _custom_class(name: str) -> tuple[list[str], str]:
    """The built-in models that a class extends, and a hash of its own code, less comments and layout."""
    from afterclick.models.registry import model_class  # late: it imports PyTorch

    classes = model_class(name).__mro__
    paths = {f"{each.__module__}:{each.__name__}" for each in classes}
    modules = dict.fromkeys(each.__module__ for each in classes)
    own = [m for m in modules if m.partition(".")[0] not in ("afterclick", "torch", *sys.stdlib_module_names)]
    extended = [name for name, model in MODELS.items() if model.path in paths]
    return extended, _digest([_code_of(m) for m in own])


def _code_of(module: str) -> str:
    try:
        return ast.unparse(ast.parse(inspect.getsource(sys.modules[module])))
    except (OSError, TypeError):  # a notebook's cell has no file
        return module


def _known(settings: dict[str, Any], section: type[Any]) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in fields(section) if field.name in settings}


def _as_json(section: Any) -> dict[str, Any]:
    """Whole numbers lose their decimal point, since 0 and 0.0 are one setting."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    return dict(json.loads(json.dumps(asdict(section)), parse_float=number))


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]

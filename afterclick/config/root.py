"""The whole config."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import Field, model_validator

from afterclick.config.attribution import AttributionConfig
from afterclick.config.base import Section
from afterclick.config.data import DataConfig
from afterclick.config.deploy import DeployConfig
from afterclick.config.expectations import ExpectationsConfig
from afterclick.config.features import FeaturesConfig
from afterclick.config.gate import GateConfig
from afterclick.config.rules import ScenarioRules
from afterclick.config.split import SplitConfig
from afterclick.errors import InputError
from afterclick.features.spec import FeatureSpec
from afterclick.models.config import ModelConfig
from afterclick.objective.config import Objective
from afterclick.retrieval.config import RetrievalConfig
from afterclick.training.config import TrainConfig

_DECIDED_BY = {"purchases": "ctcvr", "gmv": "gmv"}


class Config(Section):
    data: DataConfig
    objective: Objective = "clicks"
    """What the order of a list maximises: `clicks`, `purchases` or `gmv`. It does not change `score`."""
    expectations: ExpectationsConfig = Field(default_factory=ExpectationsConfig)
    split: SplitConfig = Field(default_factory=SplitConfig)
    features: FeaturesConfig = Field(default_factory=FeaturesConfig)
    retrieval: RetrievalConfig = Field(default_factory=RetrievalConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    gate: GateConfig = Field(default_factory=GateConfig)
    deploy: DeployConfig = Field(default_factory=DeployConfig)
    attribution: AttributionConfig = Field(default_factory=AttributionConfig)
    rules: ScenarioRules | None = None  # without the key, a run leaves the live rules as they are

    @model_validator(mode="before")
    @classmethod
    def _experiments_follow_the_objective(cls, content: Any) -> Any:
        if isinstance(content, dict) and (metric := _DECIDED_BY.get(str(content.get("objective")))):
            deploy = content.get("deploy") or {}
            if isinstance(deploy, dict):
                return content | {"deploy": {"metric": metric} | deploy}
        return content

    def feature_spec(self) -> FeatureSpec:
        """Checked against the model here, as only a Feast registry knows which features are numbers."""
        spec = self.features.spec()
        numbers = spec.external_numbers("user") + spec.external_numbers("item")
        numbers += [column.name for column in spec.typed_columns if column.type != "list"]
        if numbers and not self.model.counts:
            raise InputError(
                f"With model.counts false a model reads no numbers, so it would ignore {', '.join(numbers)}. "
                "Set it to true, or take those out of features."
            )
        return spec

    def map_paths(self, change: Callable[[str], str]) -> Self:
        """A copy in which every file, glob, folder and URL, also inside SQL, has gone through `change`."""
        sections = {"data": self.data.map_paths(change), "expectations": self.expectations.map_paths(change)}
        return self.model_copy(update=sections)

"""The whole config."""

from collections.abc import Callable
from typing import Self

from pydantic import Field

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
from afterclick.retrieval.config import RetrievalConfig
from afterclick.training.config import TrainConfig


class Config(Section):
    data: DataConfig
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

import os
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from afterclick.clock import micros
from afterclick.config.base import Duration, Section
from afterclick.features.spec import MAX_HISTORY, FeatureSpec


class FeastConfig(Section):
    repo: str
    """The folder of your Feast repository, which has its feature_store.yaml."""
    users: tuple[str, ...] = ()
    """Features of the user, each as `view:feature`. The view's key is the log's `user_id`."""
    items: tuple[str, ...] = ()
    """Features of each candidate, each as `view:feature`. The view's key is the log's `item_id`."""

    @model_validator(mode="after")
    def _names_features(self) -> Self:
        names = self.users + self.items
        if not names:
            raise ValueError("name some features under users or items")
        for name in names:
            if not re.fullmatch(r"[^:@]+:[^:@]+", name):
                raise ValueError(f"write {name!r} as view:feature")
            if names.count(name) > 1:
                raise ValueError(f"{name} is named twice")
        return self


class FeaturesConfig(Section):
    refresh: Duration = timedelta(minutes=5)
    """How often aggregates and graph relations are refreshed, in training and in serving alike."""
    history: int = Field(default=20, ge=1, le=MAX_HISTORY)
    """How many of a user's latest clicks the model attends over."""
    trigger_window: Duration = timedelta(hours=4)
    """Without a logged trigger, the user's last click is the trigger if it is at most this old."""
    attribute: str = "category"
    """The item column that defines similar items and the graph relations."""
    item_columns: tuple[str, ...] = ()
    """More columns of the items table to embed, each value as a category."""
    user_columns: tuple[str, ...] = ()
    """Columns of the users table to embed."""
    context_columns: tuple[str, ...] = ()
    """Columns of the events to embed. A rank request gives them in `context`."""
    feast: FeastConfig | None = None
    """Inputs from a [Feast repository of your own](feast.md#your-own-features)."""

    def spec(self) -> FeatureSpec:
        """This opens the Feast repository, if there is one, for the types of its features."""
        fields: dict[str, Any] = {key: value for key, value in self if key != "feast"}
        if feast := self.feast:
            from afterclick.features.external.registry import describe  # late: Feast takes seconds to load

            described = describe(feast.repo, {"user": feast.users, "item": feast.items})
            fields |= {"feast_repo": feast.repo, "feast_features": described}
        fields |= {"refresh": micros(self.refresh), "trigger_window": micros(self.trigger_window)}
        return FeatureSpec(**fields)

    def relative_to(self, folder: Path) -> Self:
        if self.feast is None:
            return self
        repo = os.path.normpath(folder / Path(self.feast.repo).expanduser())  # one spelling, so one recipe
        return self.model_copy(update={"feast": self.feast.model_copy(update={"repo": repo})})

    def with_columns_of(self, specs: Sequence[FeatureSpec]) -> Self:
        """For reading one log that all these specs can be computed from."""
        if not specs:
            return self
        columns = {
            key: [name for spec in specs for name in getattr(spec, key)]
            for key in ("item_columns", "user_columns", "context_columns")
        }
        attribute = specs[0].attribute
        columns["item_columns"] += [spec.attribute for spec in specs if spec.attribute != attribute]
        distinct = {key: tuple(dict.fromkeys(names)) for key, names in columns.items()}
        return self.model_copy(update={"attribute": attribute, **distinct})

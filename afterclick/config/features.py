from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from pydantic import Field

from afterclick.clock import micros
from afterclick.config.base import Duration, Section
from afterclick.features.spec import MAX_HISTORY, FeatureSpec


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

    def spec(self) -> FeatureSpec:
        durations = {"refresh": micros(self.refresh), "trigger_window": micros(self.trigger_window)}
        return FeatureSpec(**{**dict(self), **durations})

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

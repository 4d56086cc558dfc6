from datetime import timedelta

from pydantic import Field

from afterclick.clock import micros
from afterclick.config.base import Duration, Section
from afterclick.features.spec import MAX_HISTORY, FeatureSpec


class FeaturesConfig(Section):
    refresh: Duration = timedelta(minutes=5)
    """How often crowd counts and graph relations are refreshed, in training and in serving alike."""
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

from typing import Literal

from pydantic import Field

from afterclick.config.base import Section
from afterclick.config.metric import MIN_DAYS, PrimaryMetric

Strategy = Literal["experiment", "replace", "none"]


class DeployConfig(Section):
    strategy: Strategy = "experiment"
    """What a new recipe does after the gate: start an experiment, replace the champion, or serve nobody."""
    share: float = Field(default=0.1, ge=0.0001, le=0.5)
    """The share of users in each arm of that experiment."""
    metric: PrimaryMetric = "ctr"
    """The metric that decides that experiment. With another `objective`, the default is `ctcvr` or `gmv`."""
    min_days: float = Field(default=MIN_DAYS, ge=0)
    """How many days that experiment runs before it may say to ship. Harm is called at once."""
    auto_stop: bool = False
    """Let the server end that experiment if the treatment is clearly harmful."""

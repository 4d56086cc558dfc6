from datetime import timedelta
from typing import Self

from pydantic import model_validator

from afterclick.config.base import Duration, Section


class AttributionConfig(Section):
    window: Duration = timedelta(days=7)
    """How long after a recommended click a cart or purchase without a request id is credited to it."""
    retention: Duration = timedelta(days=90)
    """How long events stay in the database. Older ones move to Parquet, where training still finds them."""

    @model_validator(mode="after")
    def _keeps_the_clicks_it_needs(self) -> Self:
        if self.retention < self.window:
            raise ValueError("retention must be at least as long as window")
        return self

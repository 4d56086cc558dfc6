"""The `expectations` section: Great Expectations suites of the user's own."""

from collections.abc import Callable
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from afterclick.config.base import Section
from afterclick.config.data import one_or_many

Files = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(lambda value: () if value is None else one_or_many(value)),
]


class ExpectationsConfig(Section):
    events: Files = ()
    """A suite that the events must meet, as a JSON file or URL, or a list of them."""
    items: Files = ()
    """The same for the catalogue."""

    def map_paths(self, change: Callable[[str], str]) -> Self:
        return self.model_copy(update={table: tuple(map(change, paths)) for table, paths in self})

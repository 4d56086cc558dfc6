"""The feature definitions that a model was trained on, and that serving must keep fresh for it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, TypeVar

from afterclick.clock import HOUR, MINUTE

if TYPE_CHECKING:  # `status` reads specs, and starts without NumPy
    import numpy as np
    from numpy.typing import NDArray

MAX_HISTORY = 100

Instants = TypeVar("Instants", int, "NDArray[np.int64]")


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    refresh: int = 5 * MINUTE
    history: int = 20
    trigger_window: int = 4 * HOUR
    attribute: str = "category"
    item_columns: tuple[str, ...] = ()
    user_columns: tuple[str, ...] = ()
    context_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # JSON gives lists, and a spec must be hashable.
        for name, value in asdict(self).items():
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))

    @property
    def context(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("scenario", *self.context_columns)))

    @property
    def aggregates_key(self) -> str:
        """Models with the same key can share one snapshot of aggregates."""
        return f"{self.attribute.encode().hex()}-{self.refresh}-{self.trigger_window}"

    @classmethod
    def of_aggregates_key(cls, key: str) -> "FeatureSpec":
        attribute, refresh, window = key.split("-")
        return cls(
            attribute=bytes.fromhex(attribute).decode(), refresh=int(refresh), trigger_window=int(window)
        )

    @property
    def grace(self) -> int:
        """How long serving has to publish an interval's counts before requests use them."""
        return self.refresh // 10

    def counts_as_of(self, instant: Instants) -> Instants:
        """A request at this instant sees counts of the events known before the result."""
        return (instant - self.grace) // self.refresh * self.refresh

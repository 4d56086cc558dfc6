"""The feature definitions that a model was trained on, and that serving must keep fresh for it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from afterclick.clock import HOUR, MINUTE
from afterclick.errors import InputError

if TYPE_CHECKING:  # `status` reads specs, and starts without NumPy
    import numpy as np
    from numpy.typing import NDArray

MAX_HISTORY = 100
MOST_TRIGGERS = 6  # of a cart, the newest that a model reads

Instants = TypeVar("Instants", int, "NDArray[np.int64]")
Entity = Literal["user", "item"]
Place = Literal["item", "user", "context"]
ValueType = Literal["number", "list", "vector"]


class TypedColumn(NamedTuple):
    """A column of the items, the users or the events whose values are not categories."""

    name: str
    place: Place
    type: ValueType

    def is_like(self, other: "TypedColumn") -> bool:
        """Whether their values can be compared."""
        return (self.name, self.type) == (other.name, other.type)


class ExternalFeature(NamedTuple):
    """A feature from a team's own Feast repository."""

    name: str  # view:feature
    entity: Entity
    is_category: bool  # a string, and not a number


class UnusableFeatureError(InputError):
    """The team's repository is not there, or does not define a feature in a form that a model can take."""


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    refresh: int = 5 * MINUTE
    history: int = 20
    trigger_window: int = 4 * HOUR
    cart_triggers: bool = False
    attribute: str = "category"
    item_columns: tuple[str, ...] = ()  # these three hold categories
    user_columns: tuple[str, ...] = ()
    context_columns: tuple[str, ...] = ()
    feast_repo: str | None = None
    feast_features: tuple[ExternalFeature, ...] = ()
    typed_columns: tuple[TypedColumn, ...] = ()

    def __post_init__(self) -> None:
        # JSON gives lists, and a spec must be hashable.
        for name, value in asdict(self).items():
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))
        object.__setattr__(self, "feast_features", tuple(map(ExternalFeature._make, self.feast_features)))
        object.__setattr__(self, "typed_columns", tuple(map(TypedColumn._make, self.typed_columns)))

    def typed(self, place: Place) -> list[TypedColumn]:
        return [column for column in self.typed_columns if column.place == place]

    def external_numbers(self, entity: Entity) -> list[str]:
        return [f.name for f in self.feast_features if f.entity == entity and not f.is_category]

    def external_categories(self, entity: Entity) -> list[str]:
        return [f.name for f in self.feast_features if f.entity == entity and f.is_category]

    @property
    def context_categories(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("scenario", *self.context_columns)))

    @property
    def context(self) -> tuple[str, ...]:
        """All that is read of a request's context: the categories, then the typed columns."""
        return (*self.context_categories, *(column.name for column in self.typed("context")))

    @property
    def aggregates_key(self) -> str:
        """Models with the same key can share one snapshot of aggregates."""
        key = f"{self.attribute.encode().hex()}-{self.refresh}-{self.trigger_window}"
        return f"{key}-carts" if self.cart_triggers else key

    @classmethod
    def of_aggregates_key(cls, key: str) -> "FeatureSpec":
        attribute, refresh, window, *carts = key.split("-")
        return cls(
            attribute=bytes.fromhex(attribute).decode(),
            refresh=int(refresh),
            trigger_window=int(window),
            cart_triggers=bool(carts),
        )

    @property
    def grace(self) -> int:
        """How long serving has to publish an interval's counts before requests use them."""
        return self.refresh // 10

    def counts_as_of(self, instant: Instants) -> Instants:
        """A request at this instant sees counts of the events known before the result."""
        return (instant - self.grace) // self.refresh * self.refresh

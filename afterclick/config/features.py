import os
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from afterclick.clock import micros
from afterclick.config.base import Duration, Section
from afterclick.features.spec import MAX_HISTORY, FeatureSpec, Place, TypedColumn, ValueType

FeatureType = Literal["category", ValueType]


def _check_columns(value: object) -> object:
    """Here, because pydantic would explain each of the two forms in turn."""
    names = list(value) if isinstance(value, dict | list | tuple) else [None]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("give names, as in [colour], or names with types: {colour: category, tags: list}")
    for name, kind in value.items() if isinstance(value, dict) else ():
        if kind not in get_args(FeatureType):
            raise ValueError(f"{name} has the type {kind!r}. Known: {', '.join(get_args(FeatureType))}.")
    return value


FeatureColumns = Annotated[tuple[str, ...] | dict[str, FeatureType], BeforeValidator(_check_columns)]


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
    cart_triggers: bool = False
    """An item that the user put in a cart since that click is the trigger in its place."""
    attribute: str = "category"
    """The item column that defines similar items and the graph relations."""
    item_columns: FeatureColumns = ()
    """More columns of the items table for the model: a list of names, each a category, or names with
    [types](features.md#your-own-columns), as in
    `{colour: category, rating: number, tags: list, photo: vector}`."""
    user_columns: FeatureColumns = ()
    """The same, of the users table."""
    context_columns: FeatureColumns = ()
    """The same, of the events. A rank request gives them in `context`."""
    feast: FeastConfig | None = None
    """Inputs from a [Feast repository of your own](feast.md#your-own-features)."""

    def types(self, place: Place) -> dict[str, FeatureType]:
        columns = getattr(self, f"{place}_columns")
        return columns if isinstance(columns, dict) else dict.fromkeys(columns, "category")

    @property
    def typed_columns(self) -> tuple[TypedColumn, ...]:
        """Sorted, since their order in the config makes no other model."""
        return tuple(
            TypedColumn(name, place, kind)
            for place in get_args(Place)
            for name, kind in sorted(self.types(place).items())
            if kind != "category"
        )

    def spec(self) -> FeatureSpec:
        """This opens the Feast repository, if there is one, for the types of its features."""
        fields: dict[str, Any] = {key: value for key, value in self if key != "feast"}
        for place in get_args(Place):
            key, types = f"{place}_columns", self.types(place)
            fields[key] = tuple(name for name in fields[key] if types[name] == "category")
        fields["typed_columns"] = self.typed_columns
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
        """For reading one log that all these specs can be computed from.

        A column on whose type they differ is read as a category, which keeps its text for them all.
        """
        if not specs:
            return self
        attribute = specs[0].attribute
        named: list[tuple[str, Place, FeatureType]] = [
            (name, place, "category")
            for place in get_args(Place)
            for spec in specs
            for name in getattr(spec, f"{place}_columns")
        ]
        named += [(spec.attribute, "item", "category") for spec in specs if spec.attribute != attribute]
        named += [column for spec in specs for column in spec.typed_columns]
        columns: dict[str, dict[str, FeatureType]] = {f"{place}_columns": {} for place in get_args(Place)}
        for name, place, kind in named:
            types = columns[f"{place}_columns"]
            types[name] = kind if types.get(name, kind) == kind else "category"
        return self.model_copy(update={"attribute": attribute, **columns})

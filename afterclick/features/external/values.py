"""A team's Feast features as arrays, and their place among a request's other features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.native.search import look_up
from afterclick.features.spec import Entity, FeatureSpec
from afterclick.features.table import Features


class Values(NamedTuple):
    """A row for each user or item, and a column for each feature in the spec's order."""

    numbers: Array  # NaN where there is no value
    categories: Array  # the keys of strings; NO_KEY where there is no value

    @classmethod
    def missing(cls, spec: FeatureSpec, entity: Entity, rows: int) -> Self:
        return cls(
            np.full((rows, len(spec.external_numbers(entity))), np.nan, np.float32),
            np.full((rows, len(spec.external_categories(entity))), NO_KEY, np.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Array | slice) -> "Values":
        return Values(self.numbers[rows], self.categories[rows])


class ItemValues:
    """The values of many items, found by their keys."""

    def __init__(self, spec: FeatureSpec, keys: Array, values: Values) -> None:
        self.keys, self.values = keys, values
        order = np.argsort(keys)
        self._sorted_keys, self._rows = frozen(keys[order]), frozen(order)
        self._with_missing = Values.joined([values, Values.missing(spec, "item", 1)])

    @classmethod
    def empty(cls, spec: FeatureSpec) -> Self:
        return cls(spec, np.empty(0, np.int64), Values.missing(spec, "item", 0))

    def of(self, keys: Array) -> Values:
        return self._with_missing.take(look_up(self._sorted_keys, self._rows, frozen(keys), -1, -1))


class LiveValues(NamedTuple):
    """What one live request gets."""

    user: Values
    items: ItemValues

    @classmethod
    def missing(cls, spec: FeatureSpec) -> Self:
        return cls(Values.missing(spec, "user", 1), ItemValues.empty(spec))


def with_external(features: Features, spec: FeatureSpec, users: Values, items: Values) -> Features:
    """`users` has a row for each request, and `items` for each candidate."""
    return replace(
        features,
        request_dense=np.hstack([features.request_dense, users.numbers]),
        request_columns=(*features.request_columns, *spec.external_numbers("user")),
        context=np.hstack([features.context, users.categories]),
        dense=np.hstack([features.dense, items.numbers]),
        columns=(*features.columns, *spec.external_numbers("item")),
        item_categories=items.categories,
    )


def has_value(features: Features, spec: FeatureSpec) -> set[str]:
    """The names of the team's features that some request or candidate has a value for."""
    numbers = (*spec.external_numbers("user"), *spec.external_numbers("item"))
    found = {name for name in numbers if np.isfinite(features.column(name)).any()}
    keys: dict[Entity, Array | None] = {
        "user": features.context[:, len(spec.context_categories) :],
        "item": features.item_categories,
    }
    for entity, matrix in keys.items():
        if matrix is not None:
            is_present = (matrix != NO_KEY).any(axis=0)
            found.update(
                name
                for name, there in zip(spec.external_categories(entity), is_present, strict=True)
                if there
            )
    return found

"""A team's Feast repository: its features' values, from its offline and online stores."""

import re
from collections.abc import Mapping, Sequence
from contextlib import chdir
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.types import Int32, Int64

from afterclick.clock import micros
from afterclick.features.external.registry import KEY_FIELDS, described, explained, open_store
from afterclick.features.external.values import Values
from afterclick.features.keys import column_keys, keys_of
from afterclick.features.native.compiled import Array
from afterclick.features.spec import Entity, FeatureSpec, UnusableFeatureError

ROWS_PER_JOIN = 100_000  # Feast's join holds each of these beside every earlier value of its user or item

_KEY_BITS = {Int32: 31, Int64: 63}
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,19}")
_ROW = "afterclick_row"


class _View(NamedTuple):
    """One of the team's views, with the features that a spec takes from it."""

    definition: Any
    numbers: dict[str, int]  # the column of `Values` that each fills, by its name in the view
    categories: dict[str, int]

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.categories]


class Repository:
    """Safe to share between threads for online reads."""

    def __init__(self, spec: FeatureSpec) -> None:
        self._spec, self._path = spec, spec.feast_repo or ""
        self._store, definitions = open_store(self._path)
        for feature in spec.feast_features:
            if described(feature.name, feature.entity, definitions, self._path) != feature:
                raise UnusableFeatureError(
                    f"{feature.name} has changed between a number and a string since this model was made. "
                    "Train a new one with `afterclick run`."
                )
        self._views = {entity: _views_of(spec, entity, definitions) for entity in ("user", "item")}

    def historical(self, entity: Entity, ids: pa.ChunkedArray, instants: Array) -> Values:
        """Each id's values as of its instant, by Feast's point-in-time join."""
        if not self._views[entity]:
            return Values.missing(self._spec, entity, len(ids))
        asked = pd.DataFrame({"id": ids.fill_null("").to_pandas(), "instant": instants})
        # Some offline stores drop repeated rows, and none keeps their order.
        rows, distinct = asked.groupby(["id", "instant"], sort=False).ngroup(), asked.drop_duplicates()
        values = Values.missing(self._spec, entity, len(distinct))
        for view in self._views[entity]:
            for start in range(0, len(distinct), ROWS_PER_JOIN):
                piece = slice(start, start + ROWS_PER_JOIN)
                self._join(view, distinct.iloc[piece], values.take(piece))
        return values.take(rows.to_numpy())

    def online(self, entity: Entity, ids: Sequence[str], now: int) -> Values:
        """The online store's values. One past its view's `ttl` is missing, as it is in Feast's join."""
        values = Values.missing(self._spec, entity, len(ids))
        for view in self._views[entity]:
            (key,), ttl = view.definition.entity_columns, view.definition.ttl
            asked = _join_keys(view, ids)
            keys = [
                EntityKey(join_keys=[key.name], entity_values=[Value(**{KEY_FIELDS[key.dtype]: value})])
                for value in asked.values()
            ]
            # The provider's read, as the store's own refuses while a view is being materialized.
            stored = self._store.provider.online_read(self._store.config, view.definition, keys, view.names)
            found = {
                row: features
                for row, (written, features) in zip(asked, stored, strict=True)
                if features and not (ttl and written and micros(written) + micros(ttl) < now)
            }
            rows = list(found)
            for name, column in view.numbers.items():
                numbers = [_plain(features.get(name)) for features in found.values()]
                values.numbers[rows, column] = np.array(numbers, np.float64)
            for name, column in view.categories.items():
                strings = [_plain(features.get(name)) or "" for features in found.values()]
                values.categories[rows, column] = keys_of(strings)
        return values

    def _join(self, view: _View, asked: pd.DataFrame, out: Values) -> None:
        if not (keys := _join_keys(view, asked["id"].tolist())):
            return
        rows, name = list(keys), view.definition.name
        instants = pd.to_datetime(asked["instant"].to_numpy()[rows], unit="us", utc=True)
        key = view.definition.entity_columns[0].name
        frame = pd.DataFrame({key: list(keys.values()), "event_timestamp": instants, _ROW: rows})
        wanted = [f"{name}:{feature}" for feature in view.names]
        # Feast's own commands run in the repository, and a source's path may be relative to it.
        with (
            explained(f"Feast cannot read {name} from the offline store of {self._path}"),
            chdir(self._path),
        ):
            joined = self._store.get_historical_features(frame, wanted).to_arrow()
            at = joined[_ROW].to_numpy()
            for feature, column in view.numbers.items():
                out.numbers[at, column] = joined[feature].cast(pa.float64(), safe=False).to_numpy()
            for feature, column in view.categories.items():
                out.categories[at, column] = column_keys(joined[feature])


def _views_of(spec: FeatureSpec, entity: Entity, definitions: Mapping[str, Any]) -> list[_View]:
    views: dict[str, _View] = {}
    for names, are_numbers in (
        (spec.external_numbers(entity), True),
        (spec.external_categories(entity), False),
    ):
        for column, name in enumerate(names):
            view_name, _, feature = name.partition(":")
            view = views.setdefault(view_name, _View(definitions[view_name], {}, {}))
            (view.numbers if are_numbers else view.categories)[feature] = column
    return list(views.values())


def _join_keys(view: _View, ids: Sequence[str]) -> dict[int, Any]:
    """Our ids as the view's keys, by position. An id that cannot be one is left out."""
    bits = _KEY_BITS.get(view.definition.entity_columns[0].dtype)
    if bits is None:
        return {row: text for row, text in enumerate(ids) if text}
    # Spelled exactly, or "007" would take the values of another user, "7".
    whole = ((row, text, int(text)) for row, text in enumerate(ids) if _WHOLE_NUMBER.fullmatch(text))
    return {row: number for row, text, number in whole if str(number) == text and abs(number) < 2**bits}


def _plain(value: Any) -> Any:
    field = value and value.WhichOneof("val")
    return getattr(value, field) if field and field != "null_val" else None

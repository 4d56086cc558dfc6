"""One model's view of the features: its vocabularies, and how it scales the dense ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import torch

from afterclick.features.catalogue import PADDING_ROW, Catalogue
from afterclick.features.columns import FORMAT_1_REQUEST_COLUMNS, Columns
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.encoding.typed.columns import BoundColumns, TypedColumns
from afterclick.features.encoding.vocabulary import RESERVED, UserFields, Vocabulary
from afterclick.features.keys import column_keys
from afterclick.features.native.arrays import read_arrays, under, write_arrays
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.models.batch import Batch
from afterclick.models.inputs import PADDING, UNKNOWN, InputSizes

if TYPE_CHECKING:
    from afterclick.features.offline.dataset import Dataset, Shard

_SAMPLE = 100_000  # rows from which quantiles are taken


@dataclass(frozen=True, eq=False)
class Encoder:
    spec: FeatureSpec
    items: dict[str, Vocabulary]  # by catalogue column: the id, the attribute, any others; then Feast's
    users: Vocabulary
    context: list[Vocabulary]
    profiled_users: Vocabulary
    profiles: Array  # a row of indices for each of those, and for the two reserved ones
    typed: TypedColumns
    scaler: Scaler
    request_scaler: Scaler

    @classmethod
    def fit(cls, dataset: "Dataset", *, min_count: int, splits: Sequence[str] = ("train",)) -> Self:
        """Ids in fewer than `min_count` requests of these splits are too rare, and count as unknown."""
        spec, catalogue = dataset.spec, dataset.catalogue()
        shards = [shard for split in splits for shard in dataset.shards(split)]
        row_counts, user_keys, context = np.zeros(len(catalogue)), [], []
        for shard in shards:
            features = shard.features()
            row_counts += np.bincount(np.append(features.items, features.trigger), minlength=len(catalogue))
            user_keys.append(np.array(features.user_keys))
            context.append(np.array(features.context))

        items = {
            "item_id": _fit_item_column(catalogue, "item_id", row_counts, min_count),
            # Models compare attributes by index, so even a rare one needs its own.
            spec.attribute: _fit_item_column(catalogue, spec.attribute, row_counts, 1),
        }
        for column in ("category", "brand", *spec.item_columns):
            vocabulary = _fit_item_column(catalogue, column, row_counts, min_count)
            if column not in items and len(vocabulary.keys):
                items[column] = vocabulary
        items |= _fit_item_categories(spec, shards, min_count)

        keys = np.concatenate(user_keys)
        ones, typed = np.ones(len(keys)), TypedColumns.fit(dataset, shards, row_counts, keys, min_count)
        return cls(
            spec,
            items,
            Vocabulary.of(keys, ones, min_count),
            [Vocabulary.of(column, ones, min_count) for column in np.concatenate(context).T],
            *_fit_profiles(dataset.users(), spec.user_columns, keys, min_count),
            typed,
            *_fit_scalers(shards, BoundColumns(typed, catalogue)),
        )

    def with_columns(self, columns: Columns, request_columns: Columns) -> Self:
        """With room for more dense columns, which stay silent until it is `scaled_for` them."""
        scaler, request_scaler = (
            self.scaler.with_columns(columns),
            self.request_scaler.with_columns(request_columns),
        )
        return replace(self, scaler=scaler, request_scaler=request_scaler)

    def scaled_for(self, dataset: "Dataset") -> Self:
        typed = BoundColumns(self.typed, dataset.catalogue())
        scaler, request_scaler = _fit_scalers(dataset.shards("train"), typed)
        return replace(self, scaler=scaler, request_scaler=request_scaler)

    def without_ids(self) -> Self:
        """It knows no single item, brand or user, unless brands are the attribute."""
        nothing = Vocabulary(self.users.keys[:0])
        items = {
            name: own for name, own in self.items.items() if name != "brand" or name == self.spec.attribute
        }
        return replace(self, items=items | {"item_id": nothing}, users=nothing)

    def with_ids_of(self, wider: Self) -> Self:
        """An encoder that knows the ids of one that was fitted on more data, and scales as this one does."""
        return replace(self, items=wider.items, users=wider.users, context=wider.context)

    def in_rows_of(self, wider: Self) -> Self:
        """One that knows no more ids than this, but fits the same network as `with_ids_of` gives."""
        nothing = Vocabulary(self.users.keys[:0])
        return replace(
            self,
            items={name: self.items.get(name, nothing).in_rows_of(ids) for name, ids in wider.items.items()},
            users=self.users.in_rows_of(wider.users),
            context=[own.in_rows_of(ids) for own, ids in zip(self.context, wider.context, strict=True)],
        )

    @property
    def sizes(self) -> InputSizes:
        profile_sizes = (self.profiles.max(axis=0) + 1).tolist()
        tag_sizes = self.typed.field_sizes("user", "context")
        return InputSizes(
            item_fields=(*map(len, self.items.values()), *self.typed.field_sizes("item")),
            user_fields=(len(self.users), *map(len, self.context), *profile_sizes, *tag_sizes),
            history=self.spec.history,
            request_counts=len(self.request_scaler),
            counts=len(self.scaler),
        )

    def bind(self, catalogue: Catalogue) -> "BoundEncoder":
        return BoundEncoder(self, catalogue)

    def to_bytes(self) -> bytes:
        arrays = {
            "users": self.users.keys,
            "profiled_users": self.profiled_users.keys,
            "profiles": self.profiles,
        }
        arrays |= {f"items.{name}": vocabulary.keys for name, vocabulary in self.items.items()}
        arrays |= {f"context.{i}": vocabulary.keys for i, vocabulary in enumerate(self.context)}
        arrays |= {f"typed.{name}": array for name, array in self.typed.to_arrays().items()}
        for prefix, scaler in {"knots": self.scaler, "request_knots": self.request_scaler}.items():
            arrays |= {f"{prefix}.{name}": values for name, values in scaler.boundaries.items()}
        stream = pa.BufferOutputStream()
        write_arrays(stream, arrays, asdict(self.spec))
        return bytes(stream.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays, header = read_arrays(content)
        spec = FeatureSpec(**header)

        dense, request_dense = under(arrays, "knots."), under(arrays, "request_knots.")
        if not request_dense:  # format 1 kept both together
            request_dense = {name: dense.pop(name) for name in FORMAT_1_REQUEST_COLUMNS}
        return cls(
            spec,
            {name: Vocabulary(keys) for name, keys in under(arrays, "items.").items()},
            Vocabulary(arrays["users"]),
            [Vocabulary(keys) for keys in under(arrays, "context.").values()],
            Vocabulary(arrays["profiled_users"]),
            arrays["profiles"],
            TypedColumns.from_arrays(spec, under(arrays, "typed.")),
            Scaler(dense),
            Scaler(request_dense),
        )


def _fit_scalers(shards: Sequence["Shard"], typed: BoundColumns) -> tuple[Scaler, Scaler]:
    """For the candidates' dense features, and for the requests'."""
    random, samples, request_samples = np.random.default_rng(0), [], []
    for shard in shards:
        features = typed.added_to(shard.features())[0]
        samples.append(_sample(features.dense, _SAMPLE // len(shards), random))
        request_samples.append(_sample(features.request_dense, _SAMPLE // len(shards), random))
    return (
        Scaler.fit(np.concatenate(samples), features.columns),
        Scaler.fit(np.concatenate(request_samples), features.request_columns),
    )


def _sample(rows: Array, size: int, random: np.random.Generator) -> Array:
    return rows[np.sort(random.choice(len(rows), min(max(size, 1), len(rows)), replace=False))]


def _fit_item_column(catalogue: Catalogue, column: str, row_counts: Array, min_count: int) -> Vocabulary:
    """An item counts for each value that it has had."""
    keys = catalogue.attribute_keys(column)
    if earlier := catalogue.history.columns.get(column):
        keys, row_counts = np.append(keys, earlier.values), np.append(row_counts, row_counts[earlier.rows])
    return Vocabulary.of(keys, row_counts, min_count)


def _fit_item_categories(
    spec: FeatureSpec, shards: Sequence["Shard"], min_count: int
) -> dict[str, Vocabulary]:
    vocabularies = {}
    for i, name in enumerate(spec.external_categories("item")):
        matrices = (shard.features().item_categories for shard in shards)
        counted = [np.unique(keys[:, i], return_counts=True) for keys in matrices if keys is not None]
        keys, counts = map(np.concatenate, zip(*counted, strict=True))
        vocabularies[name] = Vocabulary.of(keys, counts, min_count)
    return vocabularies


def _fit_profiles(
    users: pa.Table, columns: Iterable[str], trained: Array, min_count: int
) -> tuple[Vocabulary, Array]:
    if not (columns := list(columns)):
        return Vocabulary(trained[:0]), np.zeros((RESERVED, 0), np.int32)
    keys, rows = np.unique(column_keys(users["user_id"]), return_index=True)
    profiled = Vocabulary(keys)
    requests = np.bincount(profiled(trained), minlength=len(profiled))[RESERVED:]
    profiles = np.full((len(profiled), len(columns)), UNKNOWN, np.int32)
    for i, column in enumerate(columns):
        values = column_keys(users[column])[rows]
        profiles[RESERVED:, i] = Vocabulary.of(values, requests, min_count)(values)
    return profiled, profiles


class BoundEncoder:
    """An encoder with every row of one catalogue looked up in advance."""

    def __init__(self, encoder: Encoder, catalogue: Catalogue) -> None:
        self._user_fields = UserFields(
            encoder.users, encoder.context, encoder.profiled_users, encoder.profiles
        )
        self._scaler, self._request_scaler = encoder.scaler, encoder.request_scaler
        fields = [
            vocabulary(catalogue.attribute_keys(column)) for column, vocabulary in encoder.items.items()
        ]
        self._typed = BoundColumns(encoder.typed, catalogue)
        self._item_fields = np.column_stack([*fields, *self._typed.item_fields])
        self._item_fields[PADDING_ROW] = PADDING
        self._dated_fields = [
            (field, vocabulary, catalogue.history.columns[column])
            for field, (column, vocabulary) in enumerate(encoder.items.items())
            if column in catalogue.history.columns
        ]
        # These change with time, so each candidate brings its own. For other items they stay unknown.
        self._item_categories = [
            (list(encoder.items).index(name), encoder.items[name])
            for name in encoder.spec.external_categories("item")
        ]

    def inputs(self, features: Features) -> dict[str, Array]:
        """The fields of a `Batch`, less its labels."""
        features, tags = self._typed.added_to(features)
        user = self._user_fields(features.user_keys, features.context)
        items, padded = partial(self._items, features.time), _padding(features)
        # Leading positions that are padding in every request would only cost time.
        clicked = features.history if features.requests == 1 else features.history.any(axis=0)
        used = slice(-max(1, int(np.count_nonzero(clicked))), None)
        candidates = items(padded(features.items))
        if features.item_categories is not None:
            for (field, vocabulary), keys in zip(
                self._item_categories, features.item_categories.T, strict=True
            ):
                candidates[..., field] = padded(vocabulary(keys))
        return {
            "user": np.hstack([user, *tags]) if tags else user,
            "trigger": items(features.trigger),
            "history": items(features.history[:, used]),
            "history_triggers": items(features.history_triggers[:, used]),
            "history_ages": features.history_ages[:, used].astype(np.int64),
            "carts": items(features.carts),
            "purchases": items(features.purchases),
            "candidates": candidates,
            "trigger_relations": features.trigger_relations[:, used].copy(),
            "relations": padded(features.relations[:, used].copy()),
            "request_counts": self._request_scaler(features.request_dense, features.request_columns),
            "counts": padded(self._scaler(features.dense, features.columns)),
        }

    def _items(self, time: Array, rows: Array) -> Array:
        """The fields of each request's rows, as they were at its instant."""
        fields = self._item_fields.take(rows, 0)
        for field, vocabulary, history in self._dated_fields:
            is_earlier, keys = history.find(rows, time if rows.ndim == 1 else time[:, None])
            fields[is_earlier, field] = vocabulary(keys)
        return fields

    def batch(self, features: Features) -> Batch:
        padded = _padding(features)
        labels = {
            name: padded(values.astype(np.float32))
            for name in ("clicked", "purchased", "list_weights")
            if (values := getattr(features, name)) is not None
        }
        return Batch(
            **{name: torch.from_numpy(array) for name, array in (self.inputs(features) | labels).items()}
        )

    @property
    def knows(self) -> Array:
        """By catalogue row, whether the item's id has an embedding."""
        return np.asarray(self._item_fields[:, 0] > UNKNOWN)


def _padding(features: Features) -> Callable[[Array], Array]:
    """A function from a value for each candidate to requests × slots of them, with zeros after each list."""
    if features.requests == 1:
        return lambda values: values[None]
    lengths = np.diff(features.offsets)
    is_real = np.arange(lengths.max()) < lengths[:, None]

    def padded(values: Array) -> Array:
        slots = np.zeros((*is_real.shape, *values.shape[1:]), values.dtype)
        slots[is_real] = values
        return slots

    return padded

"""All of a model's typed columns, and their place among a request's other features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from afterclick.errors import InputError
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.encoding.typed.coder import Coder, Encoded, Seen
from afterclick.features.encoding.typed.numbers import NumberCoder
from afterclick.features.encoding.typed.tags import TagCoder
from afterclick.features.encoding.typed.vectors import VectorCoder
from afterclick.features.encoding.vocabulary import RESERVED, Vocabulary
from afterclick.features.facts import RECENCY
from afterclick.features.keys import column_keys
from afterclick.features.native.arrays import under
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec, Place, TypedColumn
from afterclick.features.table import Features

if TYPE_CHECKING:
    from afterclick.features.offline.dataset import Dataset, Shard

CODERS: dict[str, type[Coder]] = {"number": NumberCoder, "list": TagCoder, "vector": VectorCoder}

RECENT_CLICKS = 10
_CLICK_WEIGHTS = (RECENCY ** np.arange(RECENT_CLICKS)[::-1]).astype(np.float32)  # newest last
_CONTEXT_SAMPLE = 20_000  # requests


@dataclass(frozen=True, eq=False)
class TypedColumns:
    coders: Mapping[TypedColumn, Coder]  # columns of one name and type have equal ones
    users: Vocabulary  # those with a profile
    profiles: Mapping[TypedColumn, Encoded]  # a row for each of them, and for the two reserved ones

    @classmethod
    def fit(
        cls,
        dataset: "Dataset",
        shards: Sequence["Shard"],
        item_counts: Array,
        user_keys: Array,
        min_count: int,
    ) -> Self:
        """`item_counts` is by catalogue row, and `user_keys` has an entry for each request of the shards."""
        spec, seen = dataset.spec, dict[TypedColumn, Seen]()
        users = Vocabulary(user_keys[:0])
        if columns := spec.typed("item"):
            table = dataset.catalogue().table
            seen |= {c: Seen(_cells(table, c.name, RESERVED_ROWS), item_counts) for c in columns}
        if columns := spec.typed("user"):
            table = dataset.users()
            keys, rows = np.unique(column_keys(table["user_id"]), return_index=True)
            users, table = Vocabulary(keys), table.take(rows)
            counts = np.bincount(users(user_keys), minlength=len(users))
            seen |= {c: Seen(_cells(table, c.name, RESERVED), counts) for c in columns}
        if columns := spec.typed("context"):
            step = len(user_keys) // _CONTEXT_SAMPLE + 1
            sample = np.concatenate(
                [np.asarray(shard.features().context_cells)[::step].copy() for shard in shards]
            )
            counts = np.full(len(sample), step)
            seen |= {c: Seen(_as_column(cells), counts) for c, cells in zip(columns, sample.T, strict=True)}

        coders: dict[TypedColumn, Coder] = {}
        for column in spec.typed_columns:
            if column not in coders:
                alike = [other for other in spec.typed_columns if other.is_like(column)]
                coder = CODERS[column.type].fit({other.place: seen[other] for other in alike}, min_count)
                coders |= dict.fromkeys(alike, coder)
        profiles = {c: coders[c].encode("user", seen[c].cells) for c in spec.typed("user")}
        return cls({column: coders[column] for column in spec.typed_columns}, users, profiles)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"users": self.users.keys} if self.profiles else {}
        for number, (column, coder) in enumerate(self.coders.items()):
            arrays |= {f"{number}.learnt.{name}": array for name, array in coder.learnt.items()}
            if column in self.profiles:
                arrays |= {f"{number}.{name}": array for name, array in vars(self.profiles[column]).items()}
        return arrays

    @classmethod
    def from_arrays(cls, spec: FeatureSpec, arrays: Mapping[str, Array]) -> Self:
        coders, profiles = {}, {}
        for number, column in enumerate(spec.typed_columns):
            learnt = under(arrays, f"{number}.learnt.")
            coder = coders[column] = CODERS[column.type](learnt)
            if column.place == "user":
                stored = (arrays[f"{number}.{field.name}"] for field in fields(coder.encoded))
                profiles[column] = coder.encoded(*stored)
        return cls(coders, Vocabulary(arrays.get("users", np.zeros(0, np.int64))), profiles)

    def field_sizes(self, *places: Place) -> tuple[int, ...]:
        own = ((column.place, coder) for column, coder in self.coders.items() if column.place in places)
        return tuple(size for place, coder in own for size in coder.field_sizes(place))

    def check(self, context: Mapping[str, str | None]) -> None:
        """Refuse a request's value that would otherwise count as missing."""
        for column, coder in self.coders.items():
            if column.place == "context" and (fault := coder.fault(_as_column([context.get(column.name)]))):
                raise InputError(f"context.{column.name}: {fault}.")


class BoundColumns:
    """Typed columns with every row of one catalogue encoded in advance."""

    def __init__(self, columns: TypedColumns, catalogue: Catalogue) -> None:
        self._columns, self._context = columns, [c for c in columns.coders if c.place == "context"]
        self._items = {
            column: coder.encode("item", _cells(catalogue.table, column.name, RESERVED_ROWS))
            for column, coder in columns.coders.items()
            if column.place == "item"
        }
        self.item_fields = [encoded.fields for encoded in self._items.values()]

    def added_to(self, features: Features) -> tuple[Features, list[Array]]:
        """The features with these columns among the dense ones, and each request's further user fields."""
        if not (coders := self._columns.coders):
            return features, []
        own = self._of_requests(features)
        by_request = {_name(column): (column, *rows) for column, rows in own.items()}
        by_request |= {_name(c, "trigger"): (c, e, features.trigger) for c, e in self._items.items()}
        request_names = [name for key, (c, _, _) in by_request.items() for name in coders[c].dense_names(key)]
        request_dense = [encoded.dense(rows) for _, encoded, rows in by_request.values()]

        names, dense = list[str](), list[Array]()
        requests = np.repeat(np.arange(features.requests), np.diff(features.offsets))
        for column, items in self._items.items():
            names += coders[column].dense_names(_name(column))
            dense.append(items.dense(features.items))
            if coders[column].has_likeness:
                seeds = {label: (items, *each) for label, each in _seeds(features).items()}
                for other, (encoded, rows) in own.items():
                    if other.is_like(column):
                        seeds[other.place] = encoded, rows[:, None], np.ones(1, np.float32)
                names += [f"{_name(column)}.like_{label}" for label in seeds]
                dense += [items.likeness(features.items, requests, *each) for each in seeds.values()]
        features = replace(
            features,
            request_dense=np.column_stack([features.request_dense, *request_dense]),
            request_columns=(*features.request_columns, *request_names),
            dense=np.column_stack([features.dense, *dense]),
            columns=(*features.columns, *names),
        )
        return features, [encoded.fields[rows] for encoded, rows in own.values()]

    def _of_requests(self, features: Features) -> dict[TypedColumn, tuple[Encoded, Array]]:
        """The columns of users and of the context, each with every request's row in it."""
        columns, found = self._columns, {}
        users, cells = columns.users(features.user_keys), features.context_cells
        for column, coder in columns.coders.items():
            if column.place == "user":
                found[column] = columns.profiles[column], users
            elif column.place == "context":
                assert cells is not None
                encoded = coder.encode("context", _as_column(cells[:, self._context.index(column)]))
                found[column] = encoded, np.arange(features.requests)
        return found


def _seeds(features: Features) -> dict[str, tuple[Array, Array]]:
    """The items that a candidate is compared with, and their weights."""
    clicks = features.history[:, -RECENT_CLICKS:]
    return {
        "trigger": (np.column_stack([features.earlier_triggers, features.trigger]), np.ones(1, np.float32)),
        "clicks": (clicks, _CLICK_WEIGHTS[-clicks.shape[1] :]),
    }


def _name(column: TypedColumn, of: str | None = None) -> str:
    """Quoted, since @ and : have a meaning in the name of a dense column."""
    return f"{of or column.place}.{quote(column.name, safe='')}"


def _cells(table: pa.Table, name: str, reserved: int) -> pa.ChunkedArray:
    """A column after some empty rows. One that the table lacks is all empty."""
    cells = table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
    return pa.chunked_array([pa.nulls(reserved, cells.type), *cells.chunks])


def _as_column(cells: Iterable[str | None]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array([cell or None for cell in cells], pa.string())])

"""The features of some requests, before any model's encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from afterclick.features.columns import FORMAT_1_COLUMNS, FORMAT_1_REQUEST_COLUMNS, Columns
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.native.compiled import Array
from afterclick.features.spec import MAX_HISTORY, MOST_TRIGGERS
from afterclick.storage import Location

_PER_CANDIDATE = ("items", "relations", "dense", "item_categories", "clicked", "purchased", "list_weights")


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """R requests with M candidates in all. Items are catalogue rows; sequences are left-padded."""

    offsets: Array  # R+1: where each request's candidates begin
    time: Array
    user_keys: Array
    context: Array  # keys of the context's categories, then of the user's strings from a team's Feast
    context_cells: Array | None = None  # R×T: the text of the context's typed columns, empty if missing
    trigger: Array
    earlier_triggers: Array  # R×(MOST_TRIGGERS − 1): the rest of a cart
    history: Array  # R×L
    history_triggers: Array
    history_ages: Array
    trigger_relations: Array
    carts: Array  # R×K
    purchases: Array
    request_dense: Array  # R×Q
    request_columns: Columns  # their Q names
    items: Array  # M
    relations: Array  # M×L
    dense: Array  # M×C
    columns: Columns  # their C names
    item_categories: Array | None = None  # M×S keys of the item's strings from a team's Feast
    clicked: Array
    purchased: Array
    list_weights: Array | None = None  # M, in training: as in a `Batch`

    @property
    def requests(self) -> int:
        return len(self.time)

    @property
    def new_user(self) -> Array:
        """Requests before which the user had clicked nothing but the trigger."""
        return np.asarray(self.history[:, -1] == 0)

    @property
    def same_attribute(self) -> Array:
        return np.asarray(self.column("same_attribute") > 0)

    @property
    def shapes(self) -> Array:
        """A number for each request. Those that are close in it need little padding to share a batch."""
        return np.asarray(np.diff(self.offsets) * (MAX_HISTORY + 1) + np.count_nonzero(self.history, axis=1))

    def column(self, name: str) -> Array:
        """One dense feature, of each candidate or of each request."""
        if name in self.request_columns:
            return self.request_dense[:, self.request_columns.index(name)]
        return self.dense[:, self.columns.index(name)]

    def candidates_of(self, requests: Array) -> tuple[Array, Array]:
        """The offsets that these requests would have alone, and their candidates' present indices."""
        lengths = self.offsets[requests + 1] - self.offsets[requests]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return offsets, np.repeat(self.offsets[requests] - offsets[:-1], lengths) + np.arange(offsets[-1])

    def take(self, requests: Array) -> Self:
        requests = np.asarray(requests, np.int64)
        return self._select(requests, *self.candidates_of(requests))

    def keep_candidates(self, mask: Array) -> Self:
        """Without the other candidates, and without the requests that have none left."""
        offsets = np.concatenate([[0], np.cumsum(mask)])[self.offsets]
        return self._select(np.flatnonzero(np.diff(offsets)), np.unique(offsets), np.flatnonzero(mask))

    def span(self, start: int, stop: int) -> Self:
        """Consecutive requests, without copying."""
        offsets = self.offsets[start : stop + 1]
        candidates = slice(offsets[0], offsets[-1])
        chosen = {
            name: array[candidates if name in _PER_CANDIDATE else slice(start, stop)]
            for name, array in self._arrays().items()
        }
        return self._with(chosen | {"offsets": offsets - offsets[0]})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()
        }
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return parts[0]._with(arrays | {"offsets": np.concatenate([[0], np.cumsum(lengths)])})

    def blank(self, offsets: Array) -> Self:
        """Room for requests with these offsets, as wide as these are. Nothing else in it is set."""
        sizes = {name: offsets[-1] if name in _PER_CANDIDATE else len(offsets) - 1 for name in self._arrays()}
        scratch = {name: np.empty((sizes[name], *a.shape[1:]), a.dtype) for name, a in self._arrays().items()}
        return self._with(scratch | {"offsets": offsets})

    def copy_from(self, other: Self) -> None:
        for name, array in self._arrays().items():
            array[...] = getattr(other, name)

    def _select(self, requests: Array, offsets: Array, candidates: Array) -> Self:
        chosen = {
            name: array.take(candidates if name in _PER_CANDIDATE else requests, axis=0)
            for name, array in self._arrays().items()
        }
        return self._with(chosen | {"offsets": offsets})

    def _arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def _with(self, arrays: dict[str, Any]) -> Self:
        return replace(self, **arrays)

    def save(self, location: Location) -> None:
        with location.writing() as stream:
            write_arrays(stream, self._arrays(), {"columns": [self.columns, self.request_columns]})

    @classmethod
    def load(cls, location: Location) -> Self:
        arrays, header = read_arrays(location.read_buffer())
        if "columns" not in header:  # format 1
            arrays["dense"], arrays["request_dense"] = arrays.pop("counts"), arrays.pop("request_counts")
            arrays["earlier_triggers"] = np.zeros((len(arrays["time"]), MOST_TRIGGERS - 1), np.int32)
        columns, request_columns = header.get("columns", (FORMAT_1_COLUMNS, FORMAT_1_REQUEST_COLUMNS))
        return cls(columns=tuple(columns), request_columns=tuple(request_columns), **arrays)

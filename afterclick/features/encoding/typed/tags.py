"""Each common tag of a list has an embedding, and two lists are alike by the tags that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.encoding.typed.coder import Coder, Encoded, Seen, shares
from afterclick.features.encoding.vocabulary import RESERVED, Vocabulary
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.native.search import look_up
from afterclick.features.spec import Place
from afterclick.models.inputs import PADDING, UNKNOWN

MOST_TAGS = 64  # of one list; the rest are left out
MOST_EMBEDDED = 16  # of those, the commonest
_SALT = 0x4F1BBCDCBFA53E0B  # odd, so each request moves its keys to other places


@dataclass(frozen=True, eq=False)
class Tags(Encoded):
    starts: Array  # N+1: where each row's tags begin in the two below
    keys: Array
    weights: Array  # higher for a rarer tag; the squares of a row's add up to 1

    def dense(self, rows: Array) -> Array:
        return self._sizes(rows).astype(np.float32)[:, None]

    def likeness(self, rows: Array, requests: Array, others: Self, seeds: Array, weights: Array) -> Array:
        weights, has_seeds = shares(weights, others._sizes(seeds) > 0)
        seed, theirs = others._members(seeds.ravel())
        wanted, number = np.unique(_paired(others.keys[theirs], seed // seeds.shape[1]), return_inverse=True)
        # One more entry, of 0, for the tags that no seed has.
        query = np.bincount(number, others.weights[theirs] * weights.ravel()[seed], len(wanted) + 1)
        row, own = self._members(rows)
        pairs = _paired(self.keys[own], requests[row])
        found = look_up(frozen(wanted), frozen(np.arange(len(wanted))), frozen(pairs), -1, -1)
        cosines = np.bincount(row, query[found] * self.weights[own], len(rows))
        return np.where((self._sizes(rows) > 0) & has_seeds[requests], cosines, np.nan).astype(np.float32)

    def _sizes(self, rows: Array) -> Array:
        return np.asarray(self.starts[rows + 1] - self.starts[rows])

    def _members(self, rows: Array) -> tuple[Array, Array]:
        """For each tag of these rows, which of them it is in, and where it is stored."""
        sizes = self._sizes(rows)
        owners = np.repeat(np.arange(len(rows)), sizes)
        return owners, (self.starts[rows] - np.cumsum(sizes) + sizes)[owners] + np.arange(len(owners))


class TagCoder(Coder):
    """Tags are compared by their text, so one that training never saw still counts."""

    reads, encoded = "list of text", Tags

    @classmethod
    def fit(cls, seen: Mapping[Place, Seen], min_count: int) -> Self:
        tagged = {place: _tags_of(cls.values(column.cells)) for place, column in seen.items()}
        keys = np.concatenate([keys for _, keys in tagged.values()])
        counts = np.concatenate([seen[place].counts[rows] for place, (rows, _) in tagged.items()])
        vocabulary = Vocabulary.of(keys, counts, min_count)
        frequencies = np.bincount(vocabulary(keys), counts, len(vocabulary)).astype(np.float64)
        frequencies[:RESERVED] = max(min_count, 1)
        total = sum(column.counts.sum() for column in seen.values())
        learnt = {"keys": vocabulary.keys, "rarity": np.log1p(total / frequencies.clip(1))}
        for place, (rows, keys) in tagged.items():
            most = np.bincount(rows[vocabulary(keys) > UNKNOWN], minlength=1).max()
            learnt[f"slots.{place}"] = np.array([min(most, MOST_EMBEDDED)])
        return cls(learnt)

    def encode(self, place: Place, cells: pa.ChunkedArray) -> Tags:
        rows, keys = _tags_of(self.values(cells))
        indices = self._vocabulary(keys)
        rarity = self.learnt["rarity"][indices]
        order = np.lexsort((rarity, indices == UNKNOWN, rows))  # in each row, the commonest first
        keys, indices, rarity = keys[order], indices[order], rarity[order]
        starts = np.searchsorted(rows, np.arange(len(cells) + 1))
        fields = np.full((len(cells), self._slots(place)), PADDING, np.int32)
        slots = np.arange(len(rows)) - starts[rows]
        is_embedded = (slots < fields.shape[1]) & (indices > UNKNOWN)
        fields[rows[is_embedded], slots[is_embedded]] = indices[is_embedded]
        weights = rarity / np.sqrt(np.bincount(rows, rarity**2))[rows]
        return Tags(fields, starts, keys, weights.astype(np.float32))

    def dense_names(self, column: str) -> list[str]:
        return [f"{column}.tags"]

    def field_sizes(self, place: Place) -> tuple[int, ...]:
        slots = self._slots(place)
        return (*[0] * (slots - 1), len(self._vocabulary)) if slots else ()

    def _slots(self, place: Place) -> int:
        return int(self.learnt[f"slots.{place}"][0])

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.learnt["keys"])


def _tags_of(lists: pa.Array) -> tuple[Array, Array]:
    """The row and the key of each tag, once, in order of both."""
    lists = pc.list_slice(lists, 0, MOST_TAGS)
    rows, keys = pc.list_parent_indices(lists).to_numpy(), column_keys(lists.flatten())
    order = np.lexsort((keys, rows))
    rows, keys = rows[order], keys[order]
    is_kept = np.ones(len(rows), bool)
    is_kept[1:] &= (rows[1:] != rows[:-1]) | (keys[1:] != keys[:-1])
    return rows[is_kept], keys[is_kept]


def _paired(keys: Array, requests: Array) -> Array:
    """A key for a tag within one request."""
    return np.asarray((keys + requests * _SALT) & np.iinfo(np.int64).max)

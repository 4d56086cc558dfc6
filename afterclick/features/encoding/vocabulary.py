"""From the keys of ids to rows of a model's embedding tables."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array, compiled, frozen, inlined
from afterclick.features.native.search import find, look_up
from afterclick.models.inputs import UNKNOWN

RESERVED = 2  # padding and unknown


class Vocabulary:
    def __init__(self, keys: Array) -> None:
        self.keys = frozen(keys)

    @classmethod
    def of(cls, keys: Array, counts: Array, min_count: int) -> Self:
        distinct, numbers = np.unique(keys, return_inverse=True)
        return cls(
            distinct[(np.bincount(numbers, counts, len(distinct)) >= min_count) & (distinct != NO_KEY)]
        )

    def in_rows_of(self, wider: Self) -> Self:
        """The same ids, each with the row that it has in a vocabulary that holds them all.

        The other rows stand empty: their keys move by one, which keeps their order and is the hash of no id.
        """
        return type(self)(np.where(np.isin(wider.keys, self.keys), wider.keys, wider.keys ^ 1))

    def __len__(self) -> int:
        return len(self.keys) + RESERVED

    def __call__(self, keys: Array) -> Array:
        return look_up(self.keys, frozen(np.arange(RESERVED, len(self))), frozen(keys), UNKNOWN, UNKNOWN)


class UserFields:
    """A request's user, context and profile as indices, all in one call."""

    def __init__(
        self, users: Vocabulary, context: Sequence[Vocabulary], profiled: Vocabulary, profiles: Array
    ) -> None:
        keys = [vocabulary.keys for vocabulary in (users, *context, profiled)]
        self._tables = np.concatenate(keys), np.cumsum([0, *map(len, keys)]), frozen(profiles)

    def __call__(self, user_keys: Array, context: Array) -> Array:
        # Copies, as Numba would compile again for read-only arrays.
        return _user_fields(*self._tables, user_keys.copy(), context.copy())


@compiled
def _user_fields(keys: Array, starts: Array, profiles: Array, user_keys: Array, context: Array) -> Array:
    own = 1 + context.shape[1]
    fields = np.empty((len(user_keys), own + profiles.shape[1]), np.int64)
    for request, user in enumerate(user_keys):
        fields[request, 0] = _index(keys, starts, 0, user)
        for field in range(1, own):
            fields[request, field] = _index(keys, starts, field, context[request, field - 1])
        profile = _index(keys, starts, own, user)
        for field in range(profiles.shape[1]):
            fields[request, own + field] = profiles[profile, field]
    return fields


@inlined
def _index(keys: Array, starts: Array, vocabulary: int, key: int) -> int:
    at = find(keys, starts[vocabulary], starts[vocabulary + 1], key)
    return int(at - starts[vocabulary] + RESERVED) if at >= 0 else UNKNOWN

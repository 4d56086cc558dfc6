"""A learnt number for each item, category or brand."""

from typing import NamedTuple, Self

import numpy as np

from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.vocabulary import RESERVED, Vocabulary
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array


class Effects(NamedTuple):
    keys: Array  # sorted
    values: Array

    @classmethod
    def of(cls, keys: Array, values: Array) -> Self:
        return cls(keys[keys != NO_KEY], values[keys != NO_KEY].astype(np.float32))

    def by_row(self, catalogue: Catalogue, column: str) -> Array:
        """0 for a row whose value in that column is missing or new."""
        values = np.concatenate([np.zeros(RESERVED, np.float32), self.values])
        return np.asarray(values[Vocabulary(self.keys)(catalogue.attribute_keys(column))])

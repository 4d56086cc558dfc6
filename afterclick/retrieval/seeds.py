"""The items that a request starts from."""

from typing import NamedTuple, Self

import numpy as np

from afterclick.features.facts import RECENCY
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.proposals import Proposals

SEED_CLICKS = 10
_CLICK_WEIGHTS = (RECENCY ** np.arange(1, SEED_CLICKS + 1)).astype(np.float32)


class Seeds(NamedTuple):
    """A row for each request, newest first and padded with zeros. Items are catalogue rows."""

    triggers: Array  # one, or a cart
    clicks: Array  # those before the trigger
    click_ages: Array  # in the buckets of `models.inputs`

    @classmethod
    def of(cls, features: Features) -> Self:
        latest = slice(-1, -SEED_CLICKS - 1, -1)
        triggers = np.concatenate([features.trigger[:, None], features.earlier_triggers[:, ::-1]], axis=1)
        clicks, ages = features.history[:, latest], features.history_ages[:, latest]
        return cls(triggers, clicks.copy(), ages.copy())

    @property
    def has_any(self) -> Array:
        return np.asarray(self.triggers.any(1) | self.clicks.any(1))

    def take(self, requests: Array | slice) -> "Seeds":
        return Seeds(*(column[requests] for column in self))

    def weighted_triggers(self) -> Proposals:
        """A request's triggers share a weight of 1."""
        return Proposals.of_matrices(self.triggers, self._trigger_weights())

    def weighted_clicks(self) -> Proposals:
        """Each click weighs less than the one after it."""
        return Proposals.of_matrices(self.clicks, self._click_weights())

    def weighted(self) -> Proposals:
        """Both, sharing a weight of at most 1."""
        weights = np.concatenate([self._trigger_weights(), self._click_weights()], axis=1)
        weights /= np.maximum(weights.sum(1, keepdims=True), 1)
        return Proposals.of_matrices(np.concatenate([self.triggers, self.clicks], axis=1), weights)

    def trigger_mean(self, by_row: Array) -> Array:
        """For each request, the mean of its triggers' values, or 0 if it has none."""
        return np.asarray((by_row[self.triggers] * self._trigger_weights()).sum(1))

    def _trigger_weights(self) -> Array:
        is_there = self.triggers > 0
        return np.asarray(is_there / np.maximum(is_there.sum(1, keepdims=True, dtype=np.float32), 1))

    def _click_weights(self) -> Array:
        return np.asarray((self.clicks > 0) * _CLICK_WEIGHTS[: self.clicks.shape[1]])

"""A team's Feast features in serving: the user's within a deadline, and the items' from memory."""

import logging
import threading
import time
from collections.abc import Collection
from functools import cached_property

import numpy as np

from afterclick.clock import SECOND, Clock
from afterclick.errors import AfterclickError
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.external.repository import Repository
from afterclick.features.external.values import ItemValues, LiveValues, Values
from afterclick.features.keys import NO_KEY
from afterclick.features.spec import FeatureSpec
from afterclick.online.snapshots import Snapshots
from afterclick.serving.deadline import DEADLINE_SECONDS, Deadline
from afterclick.serving.periodic import PeriodicTasks, first_line

FIRST_READ_SECONDS = 5  # how long a model waits for its features before it serves without them
ITEMS_PER_READ = 500
_REST = 10  # between two renewals of the items, at least this many times as long as one takes

logger = logging.getLogger(__name__)


class ExternalFeatures:
    """A reader for each live spec that names a repository."""

    def __init__(self, snapshots: Snapshots, clock: Clock) -> None:
        self._snapshots, self._clock = snapshots, clock
        self._readers: dict[FeatureSpec, _Reader] = {}

    def follow(self, specs: Collection[FeatureSpec]) -> None:
        before = self._readers
        self._readers = {
            spec: before.get(spec) or _Reader(spec, self._snapshots, self._clock)
            for spec in specs
            if spec.feast_features
        }
        for spec in before.keys() - self._readers.keys():
            before[spec].close()

    async def read(self, spec: FeatureSpec, user_id: str, now: int) -> tuple[LiveValues | None, bool]:
        """The values, and whether they are the store's."""
        if not spec.feast_features:
            return None, True
        reader = self._readers.get(spec)
        return await reader.read(user_id, now) if reader else (None, False)

    def close(self) -> None:
        self.follow([])


class _Reader:
    """After one read of a user fails or comes late, requests leave the store alone until it is well again."""

    def __init__(self, spec: FeatureSpec, snapshots: Snapshots, clock: Clock) -> None:
        self._spec, self._snapshots, self._clock = spec, snapshots, clock
        entities = {feature.entity for feature in spec.feast_features}
        self._has_users, self._has_items = "user" in entities, "item" in entities
        self._deadline = Deadline("feast", remote=True)
        self._no_user, self._users_failing = Values.missing(spec, "user", 1), self._has_users

        self._items = ItemValues.empty(spec)
        self._catalogue: Catalogue | None = None  # whose items those are
        self._renew_at = self._fresh_until = 0.0
        self._item_fault: str | None = None

        self._tasks, self._tried = PeriodicTasks(), threading.Event()
        self._tasks.every(0.25, f"read the online store of {spec.feast_repo}", self._keep_up)
        self._tried.wait(FIRST_READ_SECONDS)

    async def read(self, user_id: str, now: int) -> tuple[LiveValues, bool]:
        user, is_fresh = self._no_user, not self._users_failing
        if self._has_users and is_fresh and user_id:
            try:
                user = await self._deadline.read(lambda: self._repository.online("user", [user_id], now))
            except Exception as error:  # each kind of store fails in its own ways
                if not self._users_failing:
                    logger.warning(
                        "Replies are degraded: %s is down or slow (%r).", self._spec.feast_repo, error
                    )
                self._users_failing, is_fresh = True, False
        has_fresh_items = not self._has_items or time.monotonic() < self._fresh_until
        return LiveValues(user, self._items), is_fresh and has_fresh_items

    def close(self) -> None:
        self._tasks.stop()
        self._deadline.close()

    @cached_property
    def _repository(self) -> Repository:
        return Repository(self._spec)

    def _keep_up(self) -> None:
        try:
            self._probe()
            if self._has_items:
                self._renew_items()
        finally:
            self._tried.set()

    def _probe(self) -> None:
        if self._users_failing:
            repository, started = self._repository, time.monotonic()
            repository.online("user", ["0"], 0)  # an id that suits every type of key
            self._users_failing = time.monotonic() - started > DEADLINE_SECONDS

    def _renew_items(self) -> None:
        """Read them all when that is due, and in between those that join the catalogue."""
        catalogue, started = self._snapshots.catalogue, time.monotonic()
        if started >= self._renew_at:
            try:
                self._hold(catalogue, ItemValues.empty(self._spec))
                self._item_fault = None
            except Exception as error:
                self._item_fault = first_line(error)
            pauses = self._spec.refresh / SECOND, _REST * (time.monotonic() - started)
            self._renew_at = time.monotonic() + (min(pauses) if self._item_fault else max(pauses))
            # They go stale by themselves, since the next renewal may hang.
            self._fresh_until = 0 if self._item_fault else self._renew_at + max(*pauses, FIRST_READ_SECONDS)
        elif catalogue is not self._catalogue and not self._item_fault:
            self._hold(catalogue, self._items)
        if self._item_fault:
            raise AfterclickError(self._item_fault)

    def _hold(self, catalogue: Catalogue, known: ItemValues) -> None:
        """Hold the known items, and the rest of the catalogue as the store has them now."""
        keys = catalogue.attribute_keys("item_id")
        rows = RESERVED_ROWS + np.flatnonzero(~np.isin(keys[RESERVED_ROWS:], known.keys))
        parts = [known.values]
        for start in range(0, len(rows), ITEMS_PER_READ):
            self._probe()  # a large catalogue must not keep users waiting
            ids = catalogue.ids(rows[start : start + ITEMS_PER_READ])
            parts.append(self._repository.online("item", ids, self._clock()))
        values = Values.joined(parts)
        if not np.isfinite(values.numbers).any() and (values.categories == NO_KEY).all():
            raise AfterclickError("It has no values for the catalogue's items. Run `feast materialize`.")
        self._items = ItemValues(self._spec, np.concatenate([known.keys, keys[rows]]), values)
        self._catalogue = catalogue

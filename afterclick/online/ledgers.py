"""The ledger that goes with each snapshot of aggregates: files that only refreshes and `forget` read."""

from collections.abc import Collection, Sequence

import numpy as np
from sqlalchemy import Engine

from afterclick.deployment.published import AggregatesFile
from afterclick.eventlog.forgotten import forgotten_after
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.catalogue import Catalogue
from afterclick.features.native.compiled import Array
from afterclick.features.offline.dataset import Dataset
from afterclick.features.spec import FeatureSpec
from afterclick.online.publishing import SnapshotFiles
from afterclick.online.upgrade import reconstructed_ledger
from afterclick.settings import Settings

SEGMENT = 200_000  # a refresh rewrites the last file until it holds this many events, then starts another


class Ledgers:
    """Use it within `publishing`, which deletes the files that nothing names."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._files = SnapshotFiles(settings)

    def save_base(self, dataset: Dataset) -> AggregatesFile:
        """A data set's counts and their ledger, without the users who were forgotten since its run began."""
        file = self._files.save_aggregates(dataset.aggregates())
        if segments := [self._files.save_ledger(segment) for segment in dataset.ledger()]:
            file["ledger"] = segments
        if keys := [
            key for key in forgotten_after(self._engine, dataset.summary.forgettings).values() if key
        ]:
            return self.without(file, keys, dataset.catalogue(), dataset.spec)
        return file

    def segments(self, file: AggregatesFile) -> list[str]:
        """The names of a snapshot's ledger files, oldest first. One that has none is given them."""
        if "ledger" not in file:
            parts = reconstructed_ledger(self._engine, self._settings, file["until"])
            file["ledger"] = list(map(self._files.save_ledger, parts))
        return file["ledger"]

    def of_users(self, segments: Sequence[str], keys: Array) -> CountedEvents:
        return CountedEvents.joined(
            [self._files.load_ledger(name).of_users(np.unique(keys)) for name in segments]
        )

    def adding(self, segments: Sequence[str], events: CountedEvents) -> list[str]:
        if segments and (last := self._files.load_ledger(segments[-1])).size < SEGMENT:
            segments, events = segments[:-1], CountedEvents.joined([last, events])
        return [*segments, self._files.save_ledger(events)]

    def without(
        self, file: AggregatesFile, keys: Collection[int], catalogue: Catalogue, spec: FeatureSpec
    ) -> AggregatesFile:
        """The counts and the ledger as if these users had never come."""
        users, segments, removed = np.unique(list(keys)), [], []
        for name in self.segments(file):
            segment = self._files.load_ledger(name)
            if (own := segment.of_users(users)).size:
                removed.append(own)
                name = self._files.save_ledger(segment.take(~np.isin(segment.user, users)))
            segments.append(name)
        if not removed:
            return file
        aggregates = self._files.load_aggregates(file).without(CountedEvents.joined(removed), catalogue, spec)
        return {**self._files.save_aggregates(aggregates), "ledger": segments}

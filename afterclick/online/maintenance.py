"""Periodic tasks that keep online features in step with the log. Locks pick the replica that runs each."""

from collections.abc import Collection

from sqlalchemy import Engine

from afterclick.eventlog.archive import apply_retention
from afterclick.features.spec import FeatureSpec
from afterclick.online.histories import HistoryWriter
from afterclick.online.recovery import Recovery
from afterclick.online.refresh import Refresher
from afterclick.settings import Settings


class Maintenance:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._recovery = Recovery(engine, settings, HistoryWriter(engine, settings))
        self._refresher = Refresher(engine, settings)

    def refresh(self, specs: Collection[FeatureSpec], now: int) -> None:
        """On return, the counts that a request at `now` is due are published."""
        if self._refresher.is_due(specs, now):
            self._refresher.refresh(specs, now)

    def catch_up(self) -> None:
        self._recovery.catch_up()

    def retain(self, now: int) -> int:
        """Archive the events that are past the retention, and return how many."""
        self.catch_up()  # which finds events only in the database
        return apply_retention(self._engine, self._settings, now)

"""What happens to a batch of events: first the log, then the users' online rows."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from sqlalchemy import Engine

from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.events import EventLog, Incoming, Receipt
from afterclick.online.histories import HistoryWriter, histories_of_event
from afterclick.online.recovery import check_has_base
from afterclick.online.snapshots import Snapshots
from afterclick.settings import Settings

_REST_SECONDS = 1.0  # after the online store fails, so that batches do not queue behind its timeouts

logger = logging.getLogger(__name__)


class Ingest:
    def __init__(self, engine: Engine, settings: Settings, clock: SharedClock, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._log = EventLog(engine, clock, self._categories)
        self._histories = HistoryWriter(engine, settings, partial(check_has_base, engine))
        self._resting_until = 0.0

    def add(self, *batches: Sequence[Incoming]) -> list[Receipt]:
        """On return the events are durable and, unless the online store is down, in their users' rows."""
        receipts = self._log.append(*batches)
        if time.monotonic() >= self._resting_until:
            try:
                # Duplicates too: the first attempt may have died between the two steps.
                owners = {(e.user_id, e.customer_id) for batch in batches for e in batch if e.personalise}
                self._histories.update({name for owner in owners for name in histories_of_event(*owner)})
            except Exception as error:
                # Refusing now would make the client send again what is already stored.
                self._resting_until = time.monotonic() + _REST_SECONDS
                logger.warning("Events are stored, and histories will catch up later: %s", error)
        return receipts

    def _categories(self, item_ids: list[str]) -> Sequence[str | None]:
        catalogue = self._snapshots.catalogue
        return catalogue.values("category", catalogue.rows(item_ids))

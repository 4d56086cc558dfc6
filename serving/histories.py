"""Users' rows from the online store, within a deadline, and otherwise from this replica's memory."""

import logging
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor

from afterclick.features.history import History
from afterclick.features.online import OnlineHistories

DEADLINE_SECONDS = 0.2
REMEMBERED_USERS = 2000
_READERS = 4

logger = logging.getLogger(__name__)


class Histories:
    """After one read fails or comes late, requests leave the store alone until `probe` finds it well."""

    def __init__(self, online: OnlineHistories) -> None:
        self._online = online
        self._readers = ThreadPoolExecutor(_READERS, "histories")
        self._remembered: OrderedDict[str, History] = OrderedDict()
        self.failing = False

    def fetch(self, user_id: str) -> Future[list[History]] | None:
        """Start reading a row, without waiting for it."""
        return None if self.failing else self._readers.submit(self._online.read, [user_id])

    def collect(self, user_id: str, fetch: Future[list[History]] | None) -> tuple[History, bool]:
        """The user's row, and whether it is the store's. Only one thread may call this."""
        if fetch is not None:
            try:
                [history] = fetch.result(0 if self.failing else DEADLINE_SECONDS)
            except Exception as error:  # each kind of store fails in its own ways
                fetch.cancel()
                if not self.failing:
                    logger.warning("Replies are degraded: the online store is down or slow (%r).", error)
                self.failing = True
            else:
                self._remember(user_id, history)
                return history, True
        return self._remembered.get(user_id) or History(), False

    def probe(self) -> None:
        """Raises while the store is still down."""
        started = time.monotonic()
        self._online.read(["probe"])
        self.failing = time.monotonic() - started > DEADLINE_SECONDS

    def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)

    def _remember(self, user_id: str, history: History) -> None:
        self._remembered[user_id] = history
        self._remembered.move_to_end(user_id)
        if len(self._remembered) > REMEMBERED_USERS:
            self._remembered.popitem(last=False)

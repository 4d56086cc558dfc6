"""Users' rows from the online store, within a deadline, and otherwise from this replica's memory."""

import logging
import time
from collections import OrderedDict

from afterclick.features.history.row import History
from afterclick.online.recovery import read_if_whole
from afterclick.online.store import OnlineHistories
from afterclick.serving.deadline import DEADLINE_SECONDS, Deadline

REMEMBERED_USERS = 2000

logger = logging.getLogger(__name__)


class Histories:
    """After one read fails or comes late, requests leave the store alone until `probe` finds it well."""

    def __init__(self, online: OnlineHistories) -> None:
        self._online = online
        self._deadline = Deadline("histories", remote=online.remote)
        self._remembered: OrderedDict[str, History] = OrderedDict()
        self.failing = False

    async def read(self, user_id: str) -> tuple[History, bool]:
        """The user's row, and whether it is the store's."""
        remembered = self._remembered  # so that a row read before `forget_all` is not kept after it
        if not self.failing:
            try:
                history = await self._deadline.read(lambda: read_if_whole(self._online, user_id))
            except Exception as error:  # each kind of store fails in its own ways
                if not self.failing:
                    logger.warning("Replies are degraded: the online store is down or slow (%r).", error)
                self.failing = True
            else:
                remembered.pop(user_id, None)
                remembered[user_id] = history
                if len(remembered) > REMEMBERED_USERS:
                    remembered.popitem(last=False)
                return history, True
        return self._remembered.get(user_id) or History(), False

    def probe(self) -> None:
        """Raises while the store is still down."""
        started = time.monotonic()
        read_if_whole(self._online, "probe")
        self.failing = time.monotonic() - started > DEADLINE_SECONDS

    def forget_all(self) -> None:
        self._remembered = OrderedDict()

    def close(self) -> None:
        self._deadline.close()

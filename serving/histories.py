"""Users' rows from the online store, within a deadline, and otherwise from this replica's memory."""

import logging
import time
from collections import OrderedDict

from afterclick.data.customers import history_id
from afterclick.features.history.row import History
from afterclick.online.logins import is_logged_in
from afterclick.online.recovery import read_if_whole, whole_rows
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

    async def read(self, user_id: str, customer_id: str | None = None) -> tuple[History, bool]:
        """The row to rank with, and whether it is the store's and waits for no login. Nobody's is empty."""
        if not user_id:
            return History(), True
        name = history_id(user_id, customer_id)
        names = (name, user_id) if customer_id else (name,)
        remembered = self._remembered  # so that a row read before `forget_all` is not kept after it
        if not self.failing:
            try:
                rows = await self._deadline.read(lambda: whole_rows(self._online, *names))
            except Exception as error:  # each kind of store fails in its own ways
                if not self.failing:
                    logger.warning("Replies are degraded: the online store is down or slow (%r).", error)
                self.failing = True
            else:
                remembered.pop(name, None)
                remembered[name] = rows[0]
                if len(remembered) > REMEMBERED_USERS:
                    remembered.popitem(last=False)
                return rows[0], not customer_id or is_logged_in(rows[1], customer_id)
        return self._remembered.get(name) or History(), False

    def probe(self) -> None:
        """Raises while the store is still down."""
        started = time.monotonic()
        read_if_whole(self._online, "probe")
        self.failing = time.monotonic() - started > DEADLINE_SECONDS

    def forget_all(self) -> None:
        self._remembered = OrderedDict()

    def close(self) -> None:
        self._deadline.close()

"""An event log on a clock that the test moves."""

from typing import Any

from sqlalchemy import Table, select

from afterclick.clock import DAY
from afterclick.db.database import open_database
from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.events import EventLog, Incoming
from afterclick.eventlog.request_ids import RequestSigner, Served
from afterclick.eventlog.tables import user_days
from afterclick.settings import Settings

START = 20_000 * DAY


class LogBench:
    """An item's category is its first letter."""

    def __init__(self, settings: Settings, now: int = START) -> None:
        self.settings = settings
        self.now = now
        self.engine = open_database(settings)
        self.clock = SharedClock(self.engine, wall=lambda: self.now)
        self.signer = RequestSigner(self.engine)
        self.log = EventLog(self.engine, self.clock, lambda item_ids: [item_id[0] for item_id in item_ids])

    def served(self, user_id: str = "u", **fields: Any) -> Served:
        return Served(user_id, self.now, "v1", "champion")._replace(**fields)

    def rank(self, user_id: str = "u", **fields: Any) -> str:
        return self.signer.sign(self.served(user_id, **fields))

    def shown(self, user_id: str = "u", item_id: str = "a1", **fields: Any) -> str:
        """A request whose impression of this item is stored."""
        request_id = self.rank(user_id, **fields)
        self.log.append([Incoming("impression", user_id, item_id, request_id=request_id)])
        return request_id

    def rows(self, table: Table) -> list[Any]:
        with self.engine.connect() as connection:
            return connection.execute(select(table).order_by(*table.primary_key)).all()

    def by_arm(self, column: str, table: Table = user_days) -> dict[str, float]:
        """The sums that are not zero."""
        sums: dict[str, float] = {}
        for row in self.rows(table):
            sums[row.arm] = sums.get(row.arm, 0) + getattr(row, column)
        return {arm: total for arm, total in sums.items() if total}

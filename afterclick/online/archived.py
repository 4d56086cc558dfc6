"""Events that have left the database, as online rows need them."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from afterclick.eventlog.archive import read_archived
from afterclick.features.history.row import History
from afterclick.online.histories import Rows, histories_of_event
from afterclick.online.logins import IS_LOGIN, Logged, visitor_row
from afterclick.settings import Settings


def archived_events(
    settings: Settings, since: int, until: int, only: Collection[str] | None = None
) -> Iterator[dict[str, list[Logged]]]:
    """Each file's events by history id, oldest file first. `only` names the visitors to read."""
    for table in read_archived(settings, since, until):
        wanted, by_history = table if only is None else of_users(table, only), defaultdict(list)
        for event in map(Logged, *wanted.select(Logged._fields).to_pydict().values()):
            for name in histories_of_event(event.user_id, event.customer_id):
                by_history[name].append(event)
        yield by_history


def archived_devices(settings: Settings, since: int, until: int) -> Rows:
    """For each visitor with a login in this part of the archive, the row that this part alone would make."""
    logins = (table.filter(IS_LOGIN) for table in read_archived(settings, since, until))
    rows = {name: History() for table in logins for name in table["user_id"].to_pylist()}
    for events in archived_events(settings, since, until, only=rows) if rows else ():
        for name in rows.keys() & events.keys():
            rows[name], _ = visitor_row(rows[name], events[name])
    return rows


def of_users(table: pa.Table, user_ids: Collection[str]) -> pa.Table:
    return table.filter(pc.is_in(table["user_id"], pa.array(list(user_ids), pa.string())))

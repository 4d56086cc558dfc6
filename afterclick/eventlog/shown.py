"""Finding the stored impression and click that belong together, whichever of the two came first."""

from collections.abc import Collection, Set
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, select, text

from afterclick.data.counting import shows
from afterclick.db.arrow import to_arrow
from afterclick.db.bulk import run_with_rows
from afterclick.db.variables import Variable
from afterclick.eventlog.tables import events, identity_prefix, near


def other_half(row: str) -> str:
    """SQL for the id of a stored click's impression, or of an impression's click; else null."""
    # With the kind as a constant, PostgreSQL would search all of the user's clicks on the item instead.
    kind = f"CASE {row}.event WHEN 'click' THEN 'impression' ELSE 'click' END"
    return f"""(
        SELECT id FROM events AS half WHERE {near("half", row)} AND half.event = {kind}
            AND ({shows("half", row)} OR {shows(row, "half")}) IS TRUE
        LIMIT 1)"""


_COLUMNS = "id, event, user_id, item_id, request_id, timestamp, value, revenue"
_PAIRED = text(f"""
    SELECT * FROM (
        SELECT {_COLUMNS}, {other_half("later")} AS half FROM events AS later
        WHERE id BETWEEN :first AND :last AND requested_at IS NOT NULL
    ) AS stored WHERE half IS NOT NULL""")
_BY_ID = f"SELECT {_COLUMNS} FROM events WHERE id IN (VALUES {{rows}})"
_OTHER_HALVES = f"""
    events.id IN (
        SELECT {other_half("later")} FROM events AS later
        WHERE received_at >= :since AND received_at < :until AND request_id IS NOT NULL)"""
_IMPRESSIONS = f"""
    WITH wanted (event, user_id, request_id, event_id) AS (VALUES {{rows}})
    SELECT shown.request_id, item_id, {other_half("shown")} IS NOT NULL FROM wanted CROSS JOIN events AS shown
    WHERE shown.user_id = wanted.user_id AND {identity_prefix("shown")} = {identity_prefix("wanted")}
        AND shown.event = wanted.event AND shown.request_id = wanted.request_id"""

# The first release counted each click on arrival, shown or not. This is the last row that it stored.
_COUNTED_ON_ARRIVAL = Variable("clicks_counted_through", 0)


def newly_counted_clicks(connection: Connection, ids: Set[int]) -> list[Any]:
    """The clicks on our requests that count now that these rows are stored, since both halves are there."""
    if not ids:
        return []
    paired = [
        row for row in connection.execute(_PAIRED, {"first": min(ids), "last": max(ids)}) if row.id in ids
    ]
    clicks = [row for row in paired if row.event == "click"]
    if waiting := [row.half for row in paired if row.event == "impression" and row.half not in ids]:
        counted_through = _COUNTED_ON_ARRIVAL.get(connection)
        clicks += run_with_rows(connection, _BY_ID, [(row,) for row in waiting if row > counted_through])
    return clicks


def earlier_halves(connection: Connection, since: int, until: int) -> pa.Table:
    """Impressions and clicks received before `since`, whose click or impression came in [since, until)."""
    # On the bare column, the database might walk all earlier events.
    is_earlier = events.c.received_at + 0 < since
    query = select(events).where(text(_OTHER_HALVES).bindparams(since=since, until=until), is_earlier)
    return to_arrow(query, connection.execute(query).all())


def impressions_of(connection: Connection, requests: Collection[tuple[str, str]]) -> list[Any]:
    """For pairs of a user and a request id: each impression's request, item, and whether it was clicked."""
    return run_with_rows(connection, _IMPRESSIONS, [("impression", *request, None) for request in requests])

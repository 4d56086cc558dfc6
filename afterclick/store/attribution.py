"""What each event counts for, and which request gets a cart or purchase that names none."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, update

from afterclick.clock import micros
from afterclick.config.attribution import AttributionConfig
from afterclick.store.bulk import run_with_rows
from afterclick.store.request_ids import read_request_id
from afterclick.store.rollups import Rollups, Sums
from afterclick.store.tables import events
from afterclick.store.variables import Variable

WINDOW = Variable("attribution_window", micros(AttributionConfig().window))

# Each conversion without one of our request ids, and the request of the last recommended click before it.
_CONVERSIONS = """
    WITH changed (user_id, item_id, since) AS (VALUES {rows})
    SELECT id, sale.user_id, event, value, revenue, credited_to, (
        SELECT request_id FROM events AS click
        WHERE click.user_id = sale.user_id AND click.item_id = sale.item_id
            AND click.event <> 'impression' AND click.event = 'click' AND click.requested_at IS NOT NULL
            AND click.timestamp BETWEEN sale.timestamp - {window} AND sale.timestamp
        ORDER BY click.timestamp DESC, click.requested_at DESC, click.request_id DESC LIMIT 1
    ) AS due_to
    FROM changed CROSS JOIN events AS sale
    WHERE sale.user_id = changed.user_id AND sale.item_id = changed.item_id AND sale.timestamp >= since
        AND event <> 'impression' AND event IN ('cart', 'purchase') AND requested_at IS NULL"""
_CREDIT = update(events).where(events.c.id == bindparam("row")).values(credited_to=bindparam("request"))


def event_sums(event: str, value: float | None, revenue: float | None, similar: bool | None = None) -> Sums:
    """`similar` says whether the item is in the trigger's category, where both have one."""
    sums = {f"{event}s": 1, "revenue": revenue or 0.0}
    if event == "purchase":
        sums["gmv"] = value or 0.0
    elif similar is not None and event != "cart":
        sums[f"{'similar' if similar else 'cross'}_{event}s"] = 1
    return sums


def credit_conversions(
    connection: Connection, changed: Mapping[tuple[str, str], int], rollups: Rollups
) -> None:
    """Credit anew the conversions of each user and item, from the time of the earliest new event on.

    The outcome depends only on what is stored, so it is the same in whatever order events arrive.
    """
    if not changed:
        return
    query = _CONVERSIONS.replace("{window}", f"{WINDOW.get(connection):d}")
    credits = []
    for sale in run_with_rows(connection, query, [(*pair, since) for pair, since in changed.items()]):
        if sale.due_to in (None, sale.credited_to):
            continue
        served, sums = (
            read_request_id(sale.due_to, sale.user_id),
            event_sums(sale.event, sale.value, sale.revenue),
        )
        if sale.credited_to:
            rollups.move(read_request_id(sale.credited_to, sale.user_id), served, sums)
        else:
            rollups.add(served, sums)
        credits.append({"row": sale.id, "request": sale.due_to})
    if credits:
        connection.execute(_CREDIT, credits)

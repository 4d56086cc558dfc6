"""What each event counts for, and which request gets a cart or purchase that names none."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, update

from afterclick.clock import micros
from afterclick.config.attribution import AttributionConfig
from afterclick.store.bulk import run_with_rows
from afterclick.store.request_ids import read_request_id
from afterclick.store.rollups import Rollups, Sums
from afterclick.store.tables import events
from afterclick.store.variables import Variable

WINDOW = Variable("attribution_window", micros(AttributionConfig().window))

_CONVERSIONS = """
    WITH pairs (user_id, item_id) AS (VALUES {rows})
    SELECT id, events.user_id, events.item_id, event, timestamp, value, revenue, credited_to
    FROM pairs CROSS JOIN events
    WHERE events.user_id = pairs.user_id AND events.item_id = pairs.item_id AND event <> 'impression'
        AND event <> 'click' AND requested_at IS NULL"""
_CLICKS = """
    WITH pairs (user_id, item_id) AS (VALUES {rows})
    SELECT events.user_id, events.item_id, timestamp, request_id
    FROM pairs CROSS JOIN events
    WHERE events.user_id = pairs.user_id AND events.item_id = pairs.item_id AND event <> 'impression'
        AND event = 'click' AND requested_at IS NOT NULL
    ORDER BY timestamp, requested_at, request_id"""
_CREDIT = update(events).where(events.c.id == bindparam("row")).values(credited_to=bindparam("request"))


def event_sums(event: str, value: float | None, revenue: float | None, similar: bool | None = None) -> Sums:
    """`similar` says whether the item is in the trigger's category, where both have one."""
    sums = {f"{event}s": 1, "revenue": revenue or 0.0}
    if event == "purchase":
        sums["gmv"] = value or 0.0
    elif similar is not None and event != "cart":
        sums[f"{'similar' if similar else 'cross'}_{event}s"] = 1
    return sums


def credit_conversions(connection: Connection, pairs: Collection[tuple[str, str]], rollups: Rollups) -> None:
    """Give these users' conversions of these items to the last recommended click before each.

    The outcome depends only on what is stored, so it is the same in whatever order events arrive.
    """
    conversions = run_with_rows(connection, _CONVERSIONS, list(pairs))
    if not conversions:
        return
    clicks: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for click in run_with_rows(connection, _CLICKS, list({(c.user_id, c.item_id) for c in conversions})):
        clicks[click.user_id, click.item_id].append(click)
    window = WINDOW.get(connection)
    credits = []
    for conversion in conversions:
        candidates = clicks[conversion.user_id, conversion.item_id]
        before = bisect_right(candidates, conversion.timestamp, key=lambda click: click.timestamp)
        if not before or conversion.timestamp - candidates[before - 1].timestamp > window:
            continue
        request_id = candidates[before - 1].request_id
        if request_id == conversion.credited_to:
            continue
        served = read_request_id(request_id, conversion.user_id)
        sums = event_sums(conversion.event, conversion.value, conversion.revenue)
        if conversion.credited_to:
            rollups.move(read_request_id(conversion.credited_to, conversion.user_id), served, sums)
        else:
            rollups.add(served, sums)
        credits.append({"row": conversion.id, "request": request_id})
    if credits:
        connection.execute(_CREDIT, credits)

"""Taking refunds off the purchases that they undo, whichever of the two arrives first."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, false, func, select, update

from afterclick.db.bulk import run_with_rows
from afterclick.eventlog.request_ids import read_request_id
from afterclick.eventlog.rollups import Rollups, Sums
from afterclick.eventlog.rounds import current_round
from afterclick.eventlog.tables import events, orders, waiting_refunds

_WAIT = """
    INSERT INTO waiting_refunds (event, user_id, order_id, customer_id)
    SELECT id, user_id, order_id, customer_id FROM events WHERE id IN (VALUES {rows}) AND event = 'refund'"""
_SHARING = " UNION ".join(
    f"SELECT event FROM buyer CROSS JOIN waiting_refunds AS refund WHERE refund.{name} = buyer.{name}"
    for name in ("user_id", "order_id", "customer_id")
)
_WAITING = f"""
    WITH buyer (user_id, order_id, customer_id) AS (VALUES {{rows}})
    SELECT id, user_id, order_id, customer_id, item_id, timestamp, value FROM events
    WHERE id IN ({_SHARING}) ORDER BY id"""


def refund_sums(refunded: float) -> Sums:
    """What a purchase counts for, once this much of it is refunded."""
    return {"refunds": int(refunded > 0), "refunded": refunded}


def add_refunds(connection: Connection, event_ids: Collection[int]) -> None:
    """Those of these stored events that are refunds wait, until `settle_refunds` finds their purchases."""
    run_with_rows(connection, _WAIT, [(event_id,) for event_id in event_ids])


def settle_refunds(
    connection: Connection, buyers: Collection[tuple[str, str | None, str | None]], rollups: Rollups
) -> None:
    """`buyers` has the user, order and customer of each new purchase and refund."""
    found = run_with_rows(connection, _WAITING, [(user_id or None, *rest) for user_id, *rest in buyers])
    for refund in dict.fromkeys(found):
        if shares := _shares(connection, refund):
            connection.execute(delete(waiting_refunds).where(waiting_refunds.c.event == refund.id))
            for line, amount in shares:
                _take_off(connection, line, amount, rollups)


def _shares(connection: Connection, refund: Any) -> list[tuple[Any, float]]:
    """The purchases that it undoes, and how much of each. Empty while none is known."""
    of_item = [orders.c.item_id == refund.item_id] if refund.item_id else []
    is_own = orders.c.user_id == refund.user_id if refund.user_id else false()
    if refund.customer_id:
        is_own |= orders.c.customer_id == refund.customer_id
    if refund.order_id:
        # A back office may not know who the visitor was.
        of_order = [orders.c.order_id == refund.order_id, *of_item]
        if lines := _lines(connection, *of_order, is_own) or _lines(connection, *of_order):
            return list(_spread(lines, refund.value))
        if not refund.item_id:
            return []
        is_own &= orders.c.order_id.is_(None)  # the purchase may have been sent without its order
    bought_at = select(events.c.timestamp).where(events.c.id == orders.c.event).scalar_subquery()
    is_earlier = func.coalesce(bought_at, orders.c.timestamp) <= refund.timestamp
    return list(_latest_first(_lines(connection, is_own, is_earlier, *of_item), refund.value))


def _lines(connection: Connection, *conditions: ColumnElement[bool]) -> Sequence[Any]:
    query = select(orders).where(*conditions).order_by(orders.c.timestamp.desc(), orders.c.id.desc())
    return connection.execute(query.with_for_update()).all()


def _spread(lines: Sequence[Any], value: float | None) -> Iterator[tuple[Any, float]]:
    """In proportion to what is left of each line. Without a value, all of it."""
    left = sum(line.value - line.refunded for line in lines)
    for line in lines:
        is_whole = value is None or value >= left
        yield line, line.value if is_whole else (line.value - line.refunded) * (value or 0) / left


def _latest_first(lines: Sequence[Any], value: float | None) -> Iterator[tuple[Any, float]]:
    """Without a value, the rest of the latest that has any left."""
    if value is None:
        value = next((line.value - line.refunded for line in lines if line.refunded < line.value), 0.0)
    for line in lines:
        yield line, value
        value = max(value - (line.value - line.refunded), 0.0)


def _take_off(connection: Connection, line: Any, amount: float, rollups: Rollups) -> None:
    refunded = min(line.refunded + amount, line.value)
    if refunded == line.refunded:
        return
    changes = {"refunded": refunded, "changed_round": current_round(connection)}
    connection.execute(update(orders).where(orders.c.id == line.id).values(changes))
    if line.request_id:
        before, after = refund_sums(line.refunded), refund_sums(refunded)
        served = read_request_id(line.request_id, line.user_id)
        rollups.add(served, {name: after[name] - before[name] for name in after})

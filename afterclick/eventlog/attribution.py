"""What each event counts for, and which request gets a cart or purchase that names none."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, bindparam, update

from afterclick.clock import micros
from afterclick.config.attribution import AttributionConfig
from afterclick.data.counting import SLOW_CLOCK, credits, sold_at
from afterclick.data.event_kinds import AFTER_CLICK, EVENT_KINDS
from afterclick.data.quoting import one_of
from afterclick.db.bulk import run_with_rows
from afterclick.db.variables import Variable
from afterclick.eventlog.refunds import refund_sums
from afterclick.eventlog.request_ids import read_request_id
from afterclick.eventlog.rollups import Rollups, Sums
from afterclick.eventlog.rounds import current_round
from afterclick.eventlog.shown import other_half
from afterclick.eventlog.tables import events, orders

WINDOW = Variable("attribution_window", micros(AttributionConfig().window))

_SOLD_AT = sold_at("sale.timestamp", "sale.received_at")
_RECOMMENDED_CLICK = f"""
    click.user_id = pair.user_id AND click.item_id = pair.item_id AND click.event <> 'impression'
    AND click.event = 'click' AND click.requested_at IS NOT NULL AND {other_half("click")} IS NOT NULL"""
# The conversions without one of our request ids, and the clicks from the last one before them on.
_CONVERSIONS = f"""
    WITH changed (user_id, item_id, since) AS (VALUES {{rows}}),
    sales AS MATERIALIZED (
        SELECT id AS sale, sale.user_id, sale.item_id, {_SOLD_AT} AS instant,
            event, value, revenue, credited_to
        FROM changed CROSS JOIN events AS sale
        WHERE sale.user_id = changed.user_id AND sale.item_id = changed.item_id
            AND sale.timestamp >= since - {SLOW_CLOCK} AND {_SOLD_AT} >= since
            AND event <> 'impression' AND event IN {one_of(AFTER_CLICK)} AND requested_at IS NULL
    ), pairs AS MATERIALIZED (
        SELECT user_id, item_id, coalesce((
            SELECT timestamp FROM events AS click WHERE {_RECOMMENDED_CLICK} AND timestamp <= since
            ORDER BY timestamp DESC LIMIT 1), since) AS since
        FROM (SELECT user_id, item_id, min(instant) AS since FROM sales GROUP BY 1, 2) AS pair
    ), clicks AS (
        SELECT click.user_id, click.item_id, timestamp AS instant, request_id
        FROM pairs AS pair CROSS JOIN events AS click WHERE {_RECOMMENDED_CLICK} AND timestamp >= since
    )
    SELECT * FROM ({{credits}}) AS credits JOIN sales USING (sale)"""
_CREDIT = update(events).where(events.c.id == bindparam("row")).values(credited_to=bindparam("request"))

# Reports compare an order's time with those of requests, so it is never before the one that it counts for.
_ADD_ORDERS = f"""
    INSERT INTO orders (user_id, timestamp, value, event, item_id, order_id, customer_id, request_id)
    SELECT user_id, CASE WHEN requested_at > {_SOLD_AT} THEN requested_at ELSE {_SOLD_AT} END,
        coalesce(value, 0), id, item_id, order_id, customer_id,
        CASE WHEN requested_at IS NOT NULL THEN request_id END
    FROM events AS sale WHERE id IN (VALUES {{rows}}) AND event = 'purchase' ORDER BY id"""
_CREDIT_ORDER = (
    update(orders)
    .where(orders.c.user_id == bindparam("buyer"), orders.c.event == bindparam("row"))
    .values(request_id=bindparam("request"))
    .returning(orders.c.refunded)
)
_MOVE_ORDER = (
    update(orders)
    .where(orders.c.user_id == bindparam("buyer"), orders.c.timestamp == bindparam("sold_at"))
    .values(timestamp=bindparam("requested_at"))
)


def event_sums(event: str, value: float | None, revenue: float | None, similar: bool | None = None) -> Sums:
    """`similar` says whether the item is in the trigger's category, where both have one."""
    count = EVENT_KINDS[event].plural
    sums = {count: 1, "revenue": revenue or 0.0}
    if event == "purchase":
        sums["gmv"] = value or 0.0
    elif similar is not None and event not in AFTER_CLICK:
        sums[f"{'similar' if similar else 'cross'}_{count}"] = 1
    return sums


def add_orders(connection: Connection, event_ids: Collection[int]) -> None:
    """One for each of these stored events that is a purchase."""
    run_with_rows(connection, _ADD_ORDERS, [(event_id,) for event_id in sorted(event_ids)])


def credit_conversions(
    connection: Connection, changed: Mapping[tuple[str, str], int], rollups: Rollups
) -> None:
    """Credit anew the conversions of each user and item, from the time of the earliest new event on.

    The outcome depends only on what is stored, so it is the same in whatever order events arrive.
    """
    if not changed:
        return
    query = _CONVERSIONS.replace("{credits}", credits("clicks", "sales", WINDOW.get(connection)))
    credited, early_orders = [], []
    for sale in run_with_rows(connection, query, [(*pair, since) for pair, since in changed.items()]):
        if sale.request_id == sale.credited_to:
            continue
        served = read_request_id(sale.request_id, sale.user_id)
        sums = event_sums(sale.event, sale.value, sale.revenue)
        if sale.event == "purchase":
            order = {"buyer": sale.user_id, "row": sale.sale, "request": sale.request_id}
            sums = {**sums, **refund_sums(connection.scalar(_CREDIT_ORDER, order) or 0.0)}
        if sale.credited_to:
            rollups.move(read_request_id(sale.credited_to, sale.user_id), served, sums)
        else:
            rollups.add(served, sums)
        credited.append({"row": sale.sale, "request": sale.request_id})
        if sale.instant < served.requested_at:  # the click came from the same slow clock
            early_orders.append(
                {"buyer": sale.user_id, "sold_at": sale.instant, "requested_at": served.requested_at}
            )
    if credited:
        connection.execute(_CREDIT.values(changed_round=current_round(connection)), credited)
    if early_orders:
        connection.execute(_MOVE_ORDER, early_orders)

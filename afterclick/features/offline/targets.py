"""What a list should have held: each click with the moment before it, and each order with its lines."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.schema import ALL_SPLITS
from afterclick.features.history.timeline import KNOWN_AT
from afterclick.features.offline.requests import with_numbered_context
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query

# No one user decides what is retrieved.
MOST_CLICKS_ON_ITEM, MOST_CLICKS = 3, 1000
MOST_ORDERS_OF_ITEM, MOST_ORDERS, MOST_LINES = 10, 100, 200
_FIRST_CLICKS_KEPT = 10  # one in so many; nothing leads to them, so they teach only what is popular

_TARGETS = f"""
    WITH robots AS (
        SELECT user_id FROM events WHERE event = 'impression' AND user_id IS NOT NULL
        GROUP BY 1 HAVING avg((split = {len(ALL_SPLITS)})::INTEGER) > 0.5
    ), actions AS (
        SELECT *, {KNOWN_AT} AS known_at FROM events ANTI JOIN robots USING (user_id)
        WHERE event IN ('click', 'purchase') OR (event = 'cart' AND {{cart_triggers}})
    ), purchases AS (
        FROM actions WHERE event = 'purchase'
    ), shown AS (
        SELECT request_id, item_id, bool_or(NOT sampled) AS is_shown, bool_or(purchased) AS sold
        FROM events WHERE event = 'impression' AND clicked GROUP BY ALL
    ), clicks AS (
        -- A log without clicks has a copy of each purchase in their place.
        SELECT *, lag(item_id) OVER visit AS last_item, lag(known_at) OVER visit AS last_known_at
        FROM (FROM actions WHERE event != 'purchase') AS click
        WHERE NOT EXISTS (
            FROM purchases WHERE (purchases.item_id, purchases.timestamp) = (click.item_id, click.timestamp)
                AND purchases.user_id IS NOT DISTINCT FROM click.user_id)
        WINDOW visit AS (PARTITION BY user_id ORDER BY known_at, timestamp, item_id)
    ), following AS (
        SELECT *, coalesce(user_id IS NOT NULL AND known_at - last_known_at BETWEEN 1 AND {{window}}
            AND last_item = coalesce(trigger_id, last_item), false) AS follows
        FROM clicks LEFT JOIN shown USING (request_id, item_id) WHERE event = 'click'
    ), next_clicks AS (
        -- A page asks for its list as soon as its item is clicked.
        SELECT user_id, if(follows, last_known_at, epoch_us(timestamp)) AS time, known_at,
            if(follows, last_item, trigger_id) AS trigger, [item_id] AS items, false AS is_order,
            coalesce(sold, false) AS purchased, coalesce(is_shown, false) AS is_shown,
            requested_at IS NOT NULL AS is_served, {{context}}
        FROM following
        WHERE trigger IS DISTINCT FROM item_id AND (
            trigger IS NOT NULL OR (user_id IS NOT NULL AND last_item IS NOT NULL)
            OR hash(user_id, item_id, known_at) % {_FIRST_CLICKS_KEPT} = 0)
        QUALIFY user_id IS NULL OR row_number() OVER (
            PARTITION BY user_id, item_id ORDER BY hash(known_at), trigger) <= {MOST_CLICKS_ON_ITEM}
    ), lines AS (
        FROM purchases WHERE coalesce(user_id, order_id) IS NOT NULL
        QUALIFY user_id IS NULL OR dense_rank() OVER (
            PARTITION BY user_id, item_id ORDER BY timestamp DESC, order_id) <= {MOST_ORDERS_OF_ITEM}
    ), orders AS (
        SELECT user_id, min(epoch_us(timestamp)) AS time, max(known_at) AS known_at, NULL AS trigger,
            list_sort(list(DISTINCT item_id))[:{MOST_LINES}] AS items, true AS is_order, true AS purchased,
            false AS is_shown, bool_or(requested_at IS NOT NULL) AS is_served, {{order_context}}
        FROM lines GROUP BY user_id, order_id, if(order_id IS NULL, timestamp, NULL)
    )
    SELECT * RENAME (trigger AS trigger_id) FROM (FROM next_clicks UNION ALL FROM orders)
    QUALIFY user_id IS NULL OR row_number() OVER (
        PARTITION BY user_id, is_order ORDER BY known_at DESC, items)
        <= if(is_order, {MOST_ORDERS}, {MOST_CLICKS})
    ORDER BY known_at, user_id, items, trigger_id, time"""


def targets_of(events: pa.Table, spec: FeatureSpec) -> pa.Table:
    """Each has the user_id, time, trigger_id and context of a request that could have been made for it.

    It has `items`, the instant by which all were `known_at`, and whether it `is_order`, was `purchased`,
    `is_shown` by a real impression, and `is_served` by a list of ours.
    """
    order_ids = (
        events["order_id"] if "order_id" in events.column_names else pa.nulls(len(events), pa.string())
    )
    events = with_numbered_context(events, spec).append_column("order_id", order_ids)
    context = [f"context_{i}" for i in range(len(spec.context))]
    sql = _TARGETS.format(
        window=spec.trigger_window,
        cart_triggers=spec.cart_triggers,
        context=", ".join(context),
        order_context=", ".join(f"min({name}) AS {name}" for name in context),
    )
    return _with_usual_context(query(sql, events=events), events, context)


def _with_usual_context(targets: pa.Table, events: pa.Table, context: list[str]) -> pa.Table:
    """Where a target lacks a value, it takes that of a random impression.

    Clicks often lack the scenario that impressions have. A model would learn to tell the two apart by that,
    and then rank for the wrong one whenever a request names no scenario.
    """
    is_real = pc.and_not_kleene(pc.equal(events["event"], "impression"), events["sampled"])
    shown = events.select(context).filter(is_real)
    if not len(shown):
        return targets
    usual = shown.take(np.random.default_rng(0).integers(len(shown), size=len(targets)))
    for name in context:
        filled = pc.coalesce(targets[name], usual[name].cast(targets[name].type))
        targets = targets.set_column(targets.column_names.index(name), name, filled)
    return targets

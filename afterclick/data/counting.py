"""Which events count, and for what, in SQL that SQLite, PostgreSQL and DuckDB all run.

The server, a run and the live refresh each apply this text to their own rows. A `row` is a table's name or
alias, and instants are microseconds.
"""

from afterclick.clock import MINUTE, SECOND

SLOW_CLOCK = 30 * MINUTE  # a cart or purchase whose timestamp lags its receipt by more was reported late


def identity(row: str) -> str:
    """Of one user's events of one kind on one item, those that share this count once. Null matches none.

    So an item takes one impression and one click in a request, whatever their event ids.
    """
    request = f"CASE WHEN {row}.event IN ('impression', 'click') THEN 'r' || {row}.request_id END"
    return f"coalesce({request}, 'e' || {row}.event_id)"


def shows(impression: str, click: str) -> str:
    """Whether one row is the other's impression, without which a click in a request counts for nothing."""
    same = " AND ".join(
        f"{impression}.{name} = {click}.{name}" for name in ("user_id", "request_id", "item_id")
    )
    # With a condition on one row alone, DuckDB would not use a hash join.
    return f"{same} AND {impression}.event = CASE {click}.event WHEN 'click' THEN 'impression' END"


def sold_at(timestamp: str, received_at: str) -> str:
    """When a cart or purchase happened, on the clock of the requests and clicks that it is compared with.

    Events of one batch that have no timestamps are microseconds apart, and keep that order.
    """
    is_slow = f"{received_at} - {timestamp} BETWEEN {SECOND} AND {SLOW_CLOCK}"
    return f"CASE WHEN {is_slow} THEN {received_at} ELSE {timestamp} END"


def credits(clicks: str, sales: str, window: int) -> str:
    """A query for each `sale` and the `request_id` of its user's last click on the item, within the window.

    `clicks` has user_id, item_id, instant and request_id; `sales` has the first three and `sale`, its key.
    Each click opens a stretch of time that lasts until the next. A join would pair it with every later sale.
    """
    return f"""
        SELECT sale, request_id FROM (
            SELECT sale, instant, max(request_id) OVER stretch AS request_id,
                min(instant) OVER stretch AS clicked_at
            FROM (
                SELECT *, count(request_id) OVER (
                    PARTITION BY user_id, item_id ORDER BY instant, request_id NULLS LAST
                    ROWS UNBOUNDED PRECEDING) AS clicks_so_far
                FROM (
                    SELECT user_id, item_id, instant, request_id, NULL AS sale FROM {clicks}
                    UNION ALL SELECT user_id, item_id, instant, NULL, sale FROM {sales}
                ) AS together
            ) AS numbered
            WINDOW stretch AS (PARTITION BY user_id, item_id, clicks_so_far)
        ) AS matched
        WHERE sale IS NOT NULL AND request_id IS NOT NULL AND instant - clicked_at <= {window:d}"""

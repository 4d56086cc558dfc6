"""The figures of a log that a shop can compare with its own."""

from typing import NamedTuple

from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.events import ORDER
from afterclick.data.workspace import Workspace


class LogTotals(NamedTuple):
    """Of the events that really happened. Refunds count only in `refunds` and `refunded`."""

    events: dict[str, int]
    users: int
    items: int
    first: int | None
    last: int | None
    anonymous_share: float
    orders: int
    value: float
    revenue: float
    refunds: int
    refunded: float


def count_events(space: Workspace) -> LogTotals:
    kinds = dict(space.rows("SELECT event, count(*) FROM events GROUP BY 1"))
    figures = (
        *space.row("""
            SELECT count(DISTINCT user_id), count(DISTINCT item_id), epoch_us(min(timestamp)),
                epoch_us(max(timestamp)), (count(*) - count(user_id)) / greatest(1, count(*))
            FROM events"""),
        *space.row(f"SELECT count(DISTINCT {ORDER}), {_sum('value')} FROM events WHERE event = 'purchase'"),
        *space.row(f"SELECT {_sum('revenue')} FROM events WHERE revenue > 0"),
        *space.row(f"SELECT count(*), {_sum('value')} FROM refunds"),
    )
    return LogTotals({kind: kinds[kind] for kind in EVENT_KINDS if kind in kinds}, *figures)


def count_items(space: Workspace) -> dict[str, int]:
    """Empty without a catalogue."""
    names = ("items", "with_category", "with_brand", "with_price", "available")
    counts = space.row("""
        SELECT count(*), count(category), count(brand), count(price), count(*) FILTER (available IS NOT false)
        FROM items""")
    return dict(zip(names, counts, strict=True)) if counts[0] else {}


def _sum(column: str) -> str:
    """In decimals, so that the order of the rows does not change the last digit."""
    return f"coalesce(round(sum(least({column}, 1e15)::DECIMAL(30, 9)) FILTER ({column} > 0), 6), 0)::DOUBLE"

"""The checks on the events, before they are gathered into requests."""

from collections.abc import Iterator

from afterclick.clock import DAY, SECOND, iso
from afterclick.config.data import DataConfig
from afterclick.data.assemble.requests import SERVER
from afterclick.data.read.accounts import Account
from afterclick.data.validation.check import COUNT, Limits, RowCheck, Rows
from afterclick.data.validation.result import DataCheck
from afterclick.data.validation.wording import event_files
from afterclick.data.workspace import Workspace

_EVENTS = Rows("events", "FROM events", is_cheap=True)

# Each may be a real id too, so none is among the placeholders that are always missing.
_NOBODY = ("0", "-1", "anonymous", "anon", "guest", "unknown", "none", "nil")


def event_checks(
    space: Workspace, data: DataConfig, account: Account, repeats: int
) -> Iterator[RowCheck | DataCheck]:
    advice = f"There are none in {event_files(data)}."
    yield RowCheck("Usable events", advice, low=1, style=COUNT, rows=_EVENTS, statistic="rows")
    events = space.value("SELECT count(*) FROM events")
    if not events:
        return
    advice = "Each counts once. Look for a file that is read twice, or a request_id that names a session."
    yield Limits("Repeated events", advice, high=0.2, severity="warning").compare(
        repeats / (events + repeats)
    )
    yield RowCheck(
        "Events without a user",
        "They count in item statistics, but have no history. Any stable visitor id will do as user_id.",
        high=0.5,
        severity="warning",
        rows=_EVENTS,
        statistic="missing",
        column="user_id",
    )
    yield _busiest_user(space, data, events)
    yield from _order_totals(space, data, account)
    yield from _revenue_for_value(data, account)
    yield from _rounded_times(space, data)
    yield _longest_silence(space)


def _busiest_user(space: Workspace, data: DataConfig, events: int) -> RowCheck:
    busiest = space.rows("SELECT user_id, count(user_id) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2")
    (user, own), runner_up = busiest[0], busiest[-1][1]
    is_placeholder = data.default_null_values and str(user).lower() in _NOBODY and 0 < 3 * runner_up < own
    advice = (
        f"{user!r} looks like a placeholder for anonymous visitors. "
        "If it is, add it to data.null_values. If it is a user, set data.default_null_values to false."
        if is_placeholder
        else f"{user!r} may be a robot, or a placeholder that belongs in data.null_values."
    )
    return RowCheck(
        "Events of the busiest user",
        advice,
        high=0.05 if is_placeholder else 0.25,
        severity="failed" if is_placeholder else "warning",
        rows=Rows(
            "users", f"SELECT count(user_id) / {events} AS share_of_events FROM events GROUP BY user_id"
        ),
        statistic="max",
        column="share_of_events",
    )


def _order_totals(space: Workspace, data: DataConfig, account: Account) -> Iterator[RowCheck]:
    """Exports use our names for other amounts. Mapping a column to its own name says that it is ours."""
    # What a row gave for a list of items has been split evenly already.
    if not {"value", "order_id"} <= account.columns.keys() or account.from_lists:
        return
    orders = """(
        SELECT min(value) AS low, max(value) AS high FROM events
        WHERE event = 'purchase' AND order_id IS NOT NULL
        GROUP BY order_id HAVING count(value) > 1 AND count(DISTINCT item_id) > 1)"""
    # Too few orders to tell, or a shop in which everything has one price.
    if space.value(f"SELECT count(*) < 5 OR min(low) = max(low) FROM {orders}"):
        return
    theirs = account.columns["value"][0]
    yield RowCheck(
        "Orders with one value on all their lines",
        "If that is the order's total, it counts once for each line: write "
        f"{{value: null, order_total: {theirs}}} in data.columns. "
        f"If it is each line's, write {{value: {theirs}}}.",
        high=0.95,
        severity="warning" if "value" in data.mapped_columns() else "failed",
        rows=Rows("orders", f"SELECT low = high AS has_one_value FROM {orders}"),
        column="has_one_value",
    )


def _revenue_for_value(data: DataConfig, account: Account) -> Iterator[RowCheck]:
    if "revenue" not in account.columns or "revenue" in data.mapped_columns():
        return
    theirs = account.columns["revenue"][0]
    query = f"""
        SELECT event = 'purchase' AND value IS NULL AS is_purchase_without_value
        FROM events WHERE revenue > 0 AND _source <> {SERVER}"""
    yield RowCheck(
        "Revenue that is on purchases without a value",
        f"If it is what the shopper paid, write {{value: {theirs}, revenue: null}} in "
        f"data.columns. If it is what an advertiser paid, write {{revenue: {theirs}}}.",
        high=0.95,
        rows=Rows("events_with_revenue", query),
        column="is_purchase_without_value",
    )


def _rounded_times(space: Workspace, data: DataConfig) -> Iterator[RowCheck]:
    is_round = f"epoch_us(timestamp) % {10_000 * SECOND} = 0"
    if data.time_format or space.rows(f"SELECT 1 FROM events WHERE NOT {is_round} LIMIT 1"):
        return
    yield RowCheck(
        "Rounded times",
        "Every time is a multiple of 10,000 seconds, as after a spreadsheet has saved it as 1.71215E+12. "
        "Export the log again. If the times are right, set data.time_format.",
        high=2,
        style=COUNT,
        rows=_EVENTS,
        statistic="distinct",
        column="timestamp",
    )


def _longest_silence(space: Workspace) -> RowCheck:
    def advice(_: float) -> str:
        first, last = space.row("SELECT epoch_us(min(timestamp)), epoch_us(max(timestamp)) FROM events")
        return f"The log runs from {iso(first)} to {iso(last)}. Check for misread times and missing files."

    query = f"""
        SELECT coalesce(day - lag(day) OVER (ORDER BY day) - 1, 0) AS silent_days_before
        FROM (SELECT DISTINCT epoch_us(timestamp) // {DAY} AS day FROM events)"""
    return RowCheck(
        "Days in the longest silence",
        advice,
        high=30,
        severity="warning",
        style=COUNT,
        rows=Rows("days", query),
        statistic="max",
        column="silent_days_before",
    )

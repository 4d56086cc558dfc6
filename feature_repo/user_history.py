"""From a user's packed row to the trigger and the paired sequences that a model is given.

Feast keeps this file's text in its registry and runs it for whoever reads, so it imports nothing of ours.
It must agree with `History.from_bytes` and `find_user_events`, and tests/feature_repo checks that it does.
"""

import struct
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_FEATURES = ("trigger_id", "clicks", "click_triggers", "click_times")

Columns = dict[str, list[Any]]


class Limits(NamedTuple):
    history: int
    trigger_window: int
    kept_clicks: int


class _Click(NamedTuple):
    time: int
    item_id: str
    trigger_id: str


def user_history(inputs: Columns, limits: Limits) -> Columns:
    """What a model gets for a request that names no trigger: now, or at a past instant."""
    rows = inputs["row"]
    # Feast takes a frame's only column of times if none has the usual name.
    times = (column for column in inputs.values() if column and isinstance(column[0], datetime))
    instants = inputs.get("event_timestamp") or next(times, [None] * len(rows))
    return _columns(rows, instants, [None] * len(rows), limits)


def request_history(inputs: Columns, limits: Limits) -> Columns:
    """What a model gets for a request with this time and trigger."""
    return _columns(inputs["row"], inputs["request_time"], inputs["request_trigger_id"], limits)


def _columns(rows: list[Any], instants: list[Any], triggers: list[Any], limits: Limits) -> Columns:
    found = [_history(*request, limits) for request in zip(rows, instants, triggers, strict=True)]
    return {name: [values[i] for values in found] for i, name in enumerate(_FEATURES)}


def _history(
    row: bytes | None, when: datetime | None, trigger_id: str | None, limits: Limits
) -> tuple[Any, ...]:
    now = ((when or datetime.now(UTC)) - _EPOCH) // _MICROSECOND
    window = limits.trigger_window
    clicks = _latest_clicks(row, now if when else None, limits.kept_clicks) if row else []
    if not trigger_id:
        trigger_id = clicks[-1].item_id if clicks and now - clicks[-1].time <= window else None
    while clicks and clicks[-1].item_id == trigger_id:  # the click on the trigger races the request
        clicks.pop()

    # A click without a trigger of its own is paired with the one before it, if that is recent.
    paired = [
        click.trigger_id or (clicks[i - 1].item_id if i and click.time - clicks[i - 1].time <= window else "")
        for i, click in enumerate(clicks)
    ]
    latest = slice(-limits.history, None)
    times = [_EPOCH + click.time * _MICROSECOND for click in clicks[latest]]
    return trigger_id, [click.item_id for click in clicks[latest]], paired[latest], times


def _latest_clicks(row: bytes, known_before: int | None, most: int) -> list[_Click]:
    """In the order they happened."""
    kinds = 4 + row[7]
    start, sizes = 8 + 16 * kinds, struct.unpack_from(f"<{kinds}q", row, 8 + 8 * kinds)
    # Impressions come first and clicks second. Each event has two ids: its item's and its trigger's.
    first = row.count(b"\xff", start, start + sizes[0]) // 2
    ids = row[start + sizes[0] : start + sizes[0] + sizes[1]].split(b"\xff")
    count, columns = len(ids) // 2, memoryview(row)[start + sum(sizes) :].cast("q")
    events = row.count(b"\xff", start, start + sum(sizes)) // 2  # more may follow their two columns
    known_at, times = columns[first : first + count], columns[events + first :]

    stop = count if known_before is None else bisect_left(known_at, known_before)
    kept = range(max(0, stop - most), stop)
    clicks = [_Click(times[i], ids[2 * i].decode(), ids[2 * i + 1].decode()) for i in kept]
    return sorted(clicks, key=lambda click: click.time)

"""The end of the log that a run uses, so that its cost does not grow with the age of the log."""

import math
from collections.abc import Iterable
from datetime import timedelta

from afterclick.clock import DAY, iso
from afterclick.config.split import SplitConfig
from afterclick.data.workspace import Workspace

DEFAULT_DAYS = 90
DEFAULT_EVENTS = 1_000_000  # so few cost little to train on, and a small shop needs them all


def window_start(daily_events: Iterable[tuple[int, int]], split: SplitConfig) -> int | None:
    """The first instant to use, or None to use it all. Takes days and their events, newest first.

    Only days with events count, so a pause in the log does not push the data before it out.
    """
    if split.window is None and split.is_explicit:
        return None
    fewest_days = math.ceil(split.window / timedelta(days=1)) if split.window else DEFAULT_DAYS
    fewest_events = 0 if split.window else DEFAULT_EVENTS
    days, events = set[int](), 0
    for day, count in daily_events:
        if day not in days and len(days) >= fewest_days and events >= fewest_events:
            return min(days) * DAY
        days.add(day)
        events += count
    return None


def keep_window(space: Workspace, split: SplitConfig) -> tuple[int | None, list[str]]:
    """Delete the events before the window. Returns its start, if it left any out, and a note on those."""
    daily = space.rows(
        f"SELECT epoch_us(timestamp) // {DAY}, count(*) FROM events GROUP BY 1 ORDER BY 1 DESC"
    )
    if (start := window_start(daily, split)) is None:
        return None, []
    older = space.value(f"DELETE FROM events WHERE epoch_us(timestamp) < {start}")
    return start, [f"{older:,} events from before {iso(start)} lie outside split.window, and are not used."]

from datetime import timedelta

import pytest

from afterclick.clock import DAY, iso, micros
from afterclick.config.split import SplitConfig
from afterclick.data.window import window_start
from tests.support.files import START, browsing, prepare


def days_back(count, events, last=1000):
    return [(day, events) for day in range(last, last - count, -1)]


@pytest.mark.parametrize(
    ("daily", "first_day"),
    [
        (days_back(365, 100_000), 911),
        (days_back(730, 100_000), 911),
        (days_back(730, 2000), 501),
        (days_back(365, 1000), None),
        (days_back(90, 100_000), None),
        (days_back(10, 100_000) + days_back(365, 100_000, last=500), 421),
    ],
)
def test_the_default_is_90_days_with_events_or_a_million_events(daily, first_day):
    assert window_start(daily, SplitConfig()) == (first_day and first_day * DAY)


def test_no_more_days_are_read_than_are_needed():
    daily = iter(days_back(365, 100_000))

    window_start(daily, SplitConfig())

    assert len(list(daily)) == 365 - 91


def test_an_explicit_split_uses_the_whole_log_unless_it_has_a_window():
    daily, rolling = days_back(365, 100_000), {"validation": "1d", "test": "1d"}

    assert window_start(daily, SplitConfig(**rolling)) is None
    assert window_start(daily, SplitConfig(**rolling, window="30d")) == 971 * DAY


def test_events_before_the_window_are_left_out_and_counted(tmp_path):
    rows, start = browsing(240), START + timedelta(days=7)

    prepared = prepare(tmp_path, rows, split={"window": "3d"})

    older = sum(row["timestamp"] < start for row in rows)
    assert min(row["timestamp"] for row in prepared.rows) == start
    assert prepared.validation.window_from == iso(micros(start))
    assert any(note.startswith(f"{older} events from before") for note in prepared.validation.notes)
    assert prepared.log.summary.refit

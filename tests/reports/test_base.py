import pytest

from afterclick.clock import DAY, MINUTE, SECOND
from afterclick.reports import base


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (base.number(1234567), "1,234,567"),
        (base.number(0.87654, 4), "0.8765"),
        (base.signed(-0.0123), "−0.0123"),
        (base.percent(0.0461), "4.61%"),
        (base.lift(0.031), "+3.1%"),
        (base.when(DAY + 90 * MINUTE), "1970-01-02 01:30 UTC"),
        (base.when("2025-03-03T01:00:00+01:00"), "2025-03-03 00:00 UTC"),
        (base.duration(3 * DAY), "3 days"),
        (base.duration(90 * SECOND), "90 s"),
    ],
)
def test_figures_are_written_for_people(shown, expected):
    assert shown == expected


@pytest.mark.parametrize("undefined", [None, float("nan"), float("inf")])
def test_an_undefined_figure_is_a_dash(undefined):
    assert base.percent(undefined) == base.MISSING

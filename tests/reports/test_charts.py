from xml.etree import ElementTree

import pytest

from afterclick.reports import charts


@pytest.mark.parametrize("label", ['"><script>alert(1)</script>', r"$\frac$", "_hidden", "靴"])
def test_a_label_stays_text(label):
    lines = {label: ([0, 1], [0, 1]), "other": ([0, 1], [1, 0])}
    chart = ElementTree.fromstring(charts.line_chart(label, lines, x_label="x", y_label="y"))
    assert chart.get("aria-label") == label
    assert label in chart.itertext()


@pytest.mark.parametrize(
    ("low", "high", "colour"), [(0.1, 0.3, charts.GREEN), (-0.3, -0.1, charts.RED), (-0.1, 0.3, charts.GREY)]
)
def test_an_interval_is_coloured_only_when_it_excludes_zero(low, high, colour):
    chart = charts.interval_chart("Lift", [charts.Interval("CTR", (low + high) / 2, low, high)])
    assert [c for c in (charts.GREEN, charts.RED, charts.GREY) if c in chart] == [colour]

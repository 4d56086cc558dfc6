"""Self-contained HTML pages: Jinja2 templates that escape everything, over one stylesheet."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from afterclick.clock import DAY, HOUR, MINUTE, SECOND, micros, readable

MISSING = "–"


def _formatter(pattern: str, default_digits: int) -> Callable[..., str]:
    def format_value(value: float | None, digits: int = default_digits) -> str:
        if value is None or not math.isfinite(value):
            return MISSING
        return format(value, pattern.format(digits)).replace("-", "−")

    return format_value


number = _formatter(",.{}f", 0)
signed = _formatter("+,.{}f", 4)
percent = _formatter(".{}%", 2)
lift = _formatter("+.{}%", 1)


def when(instant: int | str | None) -> str:
    """An instant, given in microseconds or as ISO text."""
    if instant is None:
        return MISSING
    return readable(micros(datetime.fromisoformat(instant)) if isinstance(instant, str) else instant)


def duration(length: float | None) -> str:
    """Microseconds, in the largest unit that there are two of."""
    if length is None:
        return MISSING
    for unit, name in ((DAY, "days"), (HOUR, "hours"), (MINUTE, "min")):
        if length >= 2 * unit:
            return f"{length / unit:,.0f} {name}"
    return f"{length / SECOND:.0f} s"


_templates = Environment(
    loader=PackageLoader("afterclick.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    number=number, signed=signed, percent=percent, lift=lift, when=when, duration=duration
)


def render(template: str, /, **context: Any) -> str:
    """Fill a file of afterclick/reports/templates."""
    return _templates.get_template(template).render(context)

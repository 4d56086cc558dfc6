"""prometheus_client chooses where values live once, on import, from a variable that Feast sets."""

from afterclick.internals.check import require

_values = require("prometheus_client.values", "MutexValue", "ValueClass")


def keep_values_in_memory() -> None:
    """Or they would be kept in shared files, which outlive a replica."""
    _values.ValueClass = _values.MutexValue

"""What each of our own processes does before it imports the libraries."""

import gc


def collect_garbage_less_often() -> None:
    """At its default of 700 allocations, the collector takes a third or more of the time of the imports."""
    gc.set_threshold(50_000)

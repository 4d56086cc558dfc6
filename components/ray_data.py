"""Spread partitioned work over a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import ray.data
from ray import cloudpickle

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_cluster(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with one Ray Data task for each item. Results stream back in order."""
    # As bytes, because Ray Data would turn a dictionary or an array into columns of its own.
    rows = [{"value": cloudpickle.dumps(item)} for item in items]
    if not rows:
        return

    def apply(row: dict[str, bytes]) -> dict[str, bytes]:
        return {"value": cloudpickle.dumps(function(cloudpickle.loads(row["value"])))}

    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    for row in ray.data.from_items(rows, override_num_blocks=len(rows)).map(apply).iter_rows():
        yield cloudpickle.loads(row["value"])

"""Spreading work: over machines by partition, and over threads for the calls that release the GIL."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

# Applies a function to each partition or shard, here or on a cluster.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

Result = TypeVar("Result")


def at_once(tasks: Iterable[Callable[[], Result]], *, most: int = 16) -> Iterator[Result]:
    """Their results, in order. The first tasks run while the later ones are still being produced."""
    # Arrow's count follows OMP_NUM_THREADS, which Ray sets to a task's share of its machine.
    with ThreadPoolExecutor(min(most, pa.cpu_count())) as pool:
        yield from pool.map(operator.call, tasks)

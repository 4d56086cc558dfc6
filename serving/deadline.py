"""Short reads on a request's path, which must never leave it waiting for a store."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

DEADLINE_SECONDS = 0.2
_READERS = 4

T = TypeVar("T")


class Deadline:
    """A store across the network is read by threads. SQLite answers sooner than a thread would wake."""

    def __init__(self, name: str, *, remote: bool) -> None:
        self._readers = ThreadPoolExecutor(_READERS, name) if remote else None

    async def read(self, read: Callable[[], T]) -> T:
        """Raises TimeoutError if the answer is late."""
        if self._readers is None:
            return read()
        answer = self._readers.submit(read)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(answer), DEADLINE_SECONDS)
        if answer.cancelled():
            raise TimeoutError
        return answer.result(0)  # it may have come in time while the loop was busy

    def close(self) -> None:
        if self._readers:
            self._readers.shutdown(wait=False, cancel_futures=True)

"""Work that a replica repeats in the background."""

import logging
import threading
import time
from collections.abc import Callable

_STOP_SECONDS = 2

logger = logging.getLogger(__name__)


class PeriodicTasks:
    """Each task has a thread of its own, so a slow one delays no other. One that fails is tried again."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def every(self, seconds: float, name: str, task: Callable[[], object]) -> None:
        thread = threading.Thread(target=self._repeat, args=(seconds, name, task), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def stop(self) -> None:
        """Wait a little for those under way. Each is safe to cut off, as it must be in a crash."""
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, seconds: float, name: str, task: Callable[[], object]) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                task()
            except Exception as error:
                if not failing:  # once for an outage, not several times a second
                    logger.warning("Cannot %s, and will keep trying: %s", name, first_line(error))
                failing = True
            else:
                if failing:
                    logger.warning("Can %s again.", name)
                failing = False
            self._stopping.wait(seconds)


def first_line(error: Exception) -> str:
    """The rest of a database error is SQL."""
    return f"{type(error).__name__}: {error}".splitlines()[0]

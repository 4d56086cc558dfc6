"""Batches of events that arrive while others are being stored, which then share one commit."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from afterclick.db.database import OUTAGES
from afterclick.eventlog.events import Incoming, Receipt

EVENTS_PER_COMMIT = 1000  # a larger batch goes alone

Batch = Sequence[Incoming]


class EventQueue:
    def __init__(self, store: Callable[..., list[Receipt]]) -> None:
        """`store` takes any number of batches, and gives a receipt for each, or stores none."""
        self._store = store
        self._waiting: deque[tuple[Batch, Future[Receipt]]] = deque()
        self._writer = ThreadPoolExecutor(1, "events")  # more would only fight for the interpreter

    def submit(self, batch: Batch) -> Future[Receipt]:
        """A batch that is cancelled while it waits is not stored."""
        receipt: Future[Receipt] = Future()
        self._waiting.append((batch, receipt))
        self._writer.submit(self._store_next)
        return receipt

    def close(self) -> None:
        """Store what is waiting."""
        self._writer.shutdown()

    def _store_next(self) -> None:
        group: dict[Future[Receipt], Batch] = {}
        room = EVENTS_PER_COMMIT
        while self._waiting and (not group or len(self._waiting[0][0]) <= room):
            batch, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                group[future] = batch
                room -= len(batch)
        if group:
            self._commit(group)

    def _commit(self, group: dict[Future[Receipt], Batch]) -> None:
        try:
            receipts = self._store(*group.values())
        except Exception as error:
            # An outage is no batch's fault, and may have lost the answer to a commit that did happen.
            alone = len(group) > 1 and not isinstance(error, OUTAGES)
            for future, batch in group.items():
                if alone:
                    self._commit({future: batch})
                else:
                    future.set_exception(error)
        else:
            for future, receipt in zip(group, receipts, strict=True):
                future.set_result(receipt)

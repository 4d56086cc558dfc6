"""The loop of `afterclick ingest`: read a batch, store it, and only then commit its offsets."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from afterclick.config.data import ReadingConfig
from afterclick.db.database import OUTAGES, open_database
from afterclick.db.installation import installation_id
from afterclick.integrations.kafka import Address, Message, Topic
from afterclick.integrations.message_store import EVENT_COUNTS, MESSAGE_COUNTS, MessageStore
from afterclick.settings import Settings

RETRY_SECONDS = 1.0
_REPORT_SECONDS = 60

logger = logging.getLogger(__name__)


def consume(
    settings: Settings,
    address: Address,
    reading: ReadingConfig,
    properties: Mapping[str, str],
    *,
    until_end: bool = False,
    is_stopped: Callable[[], bool] = lambda: False,
) -> dict[str, int]:
    """Returns what became of the messages, and of their events."""
    engine = open_database(settings)
    store = MessageStore(engine, settings, reading)
    # Two installations that shared a group would each get only part of the topic.
    properties = {"group.id": f"afterclick-{installation_id(engine)}", **properties}
    counts = Counter(dict.fromkeys((*MESSAGE_COUNTS, *EVENT_COUNTS), 0))
    with closing(Topic(address, properties)) as topic:
        topic.join()
        logger.info("Reading %s as the group %s.", address.topic, properties["group.id"])
        reported_at = time.monotonic()
        while not is_stopped() and not (until_end and topic.has_ended):
            if (batch := topic.poll()) and (stored := _store(store, batch, is_stopped)):
                topic.commit(batch)
                counts.update(stored)
                if time.monotonic() - reported_at > _REPORT_SECONDS:
                    reported_at = time.monotonic()
                    logger.info(describe(counts))
    return dict(counts)


def describe(counts: Mapping[str, int]) -> str:
    messages, *others = (f"{counts[name]:,} {name}" for name in MESSAGE_COUNTS)
    events = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in EVENT_COUNTS)
    return f"Read {messages}: {', '.join(others)}. Events: {events}."


def _store(
    store: MessageStore, batch: Sequence[Message], is_stopped: Callable[[], bool]
) -> Counter[str] | None:
    """Waits out an outage. Returns None if told to stop meanwhile."""
    is_down = False
    while True:
        try:
            counts = store.add(batch)
        except (*OUTAGES, OSError) as error:
            if not is_down:
                cause = str(getattr(error, "orig", error)).partition("\n")[0]
                logger.warning("Events cannot be stored, and will wait in Kafka: %s", cause)
            is_down = True
            if is_stopped():
                return None
            time.sleep(RETRY_SECONDS)
        else:
            if is_down:
                logger.info("Events are being stored again.")
            return counts

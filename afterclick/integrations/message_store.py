"""Storing a batch of Kafka's messages. Every step is safe to repeat, so a batch may be read twice."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from pydantic import ValidationError
from sqlalchemy import Engine
from sqlalchemy.exc import DataError

from afterclick.clock import to_datetime, wall_clock
from afterclick.config.data import ReadingConfig
from afterclick.data.messages import MessageEvent, read_messages
from afterclick.errors import AfterclickError, InputError
from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.forgotten import forgettable_ids, forgotten_times, last_forgotten_at
from afterclick.eventlog.rejects import Reject, keep_rejects
from afterclick.integrations.kafka import Message
from afterclick.integrations.second_names import second_names
from afterclick.online.ingest import Ingest
from afterclick.online.snapshots import Snapshots
from afterclick.serving.event_queue import EVENTS_PER_COMMIT
from afterclick.serving.messages import Event
from afterclick.settings import Settings

MESSAGE_COUNTS = ("messages", "ignored", "rejected")
EVENT_COUNTS = ("accepted", "duplicates", "unknown_requests", "not_returned", "forgotten")
_MOST_WARNINGS = 100

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Read:
    event: Incoming
    click_name: int | None
    sent_at: int


class MessageStore:
    def __init__(self, engine: Engine, settings: Settings, reading: ReadingConfig) -> None:
        self._engine, self._reading = engine, reading
        self._clock = SharedClock(engine)
        self._snapshots = Snapshots(engine, settings)
        self._ingest = Ingest(engine, settings, self._clock, self._snapshots)
        self._reasons: set[str] = set()

    def add(self, messages: Sequence[Message]) -> Counter[str]:
        """On return, each message is durably stored or rejected. Returns the counts named above."""
        self._clock.sync()
        self._snapshots.poll([])  # the catalogue says which items share the trigger's category
        return self._add_apart(messages) + Counter(messages=len(messages))

    def _add_apart(self, messages: Sequence[Message]) -> Counter[str]:
        """The rare fault that stops a whole batch is found by halving it."""
        try:
            return self._add(messages)
        except (AfterclickError, DataError, RecursionError) as error:
            if half := len(messages) // 2:
                return self._add_apart(messages[:half]) + self._add_apart(messages[half:])
            self._reject({messages[0]: str(error).partition("\n")[0]})
            return Counter(rejected=1)

    def _add(self, messages: Sequence[Message]) -> Counter[str]:
        counts, rejected, read = Counter[str](), dict[Message, str](), list[_Read]()
        results = read_messages([message.content for message in messages], self._reading)
        for message, result in zip(messages, results, strict=True):
            events = result if isinstance(result, str) else self._checked(message, result)
            if isinstance(events, str):
                rejected[message] = events
            else:
                read += events
                counts["ignored"] += not events

        kept = self._without_forgotten(read)
        names = {
            number: (each.event, each.click_name)
            for number, each in enumerate(kept)
            if each.click_name is not None and each.event.personalise
        }
        repeats = second_names(self._engine, names, self._clock())
        new = [each.event for number, each in enumerate(kept) if number not in repeats]
        counts.update(rejected=len(rejected), forgotten=len(read) - len(kept), duplicates=len(repeats))
        for start in range(0, len(new), EVENTS_PER_COMMIT):  # so that the server's own writes get their turn
            [receipt] = self._ingest.add(new[start : start + EVENTS_PER_COMMIT])
            counts.update(receipt._asdict())
        self._reject(rejected)
        return counts

    def _checked(self, message: Message, events: list[MessageEvent]) -> list[_Read] | str:
        """The events as /v1/events would take them, or why it would refuse one."""
        message_id, sent_at, read = message.id, message.sent_at, []
        for fields, place, click_name in events:
            timestamp = fields.get("timestamp", self._usual_time(sent_at))
            # Several messages may carry the list of one showing, as a click and its purchase do.
            event_id = f"{message_id}#{place}" if place else f"shown-{fields.get('timestamp', message_id)}"
            sent = {"event_id": event_id, **fields, "timestamp": timestamp and to_datetime(timestamp)}
            try:
                event = Event.model_validate(sent).incoming()
                self._clock.check([event.timestamp])
            except ValidationError as error:
                fault = error.errors()[0]
                return ": ".join([*map(str, fault["loc"]), fault["msg"]])
            except InputError:
                return "timestamp is in the future"
            read.append(_Read(event, click_name, sent_at or wall_clock()))
        return read

    def _usual_time(self, sent_at: int | None) -> int | None:
        """For an event without one. Kafka's time would throw a replay forward to the present."""
        return None if sent_at is None or self._clock.replay or sent_at > self._clock() else sent_at

    def _without_forgotten(self, read: list[_Read]) -> list[_Read]:
        """The topic still holds what was sent before someone was forgotten."""
        ids = [forgettable_ids(each.event.user_id, each.event.customer_id) for each in read]
        times = forgotten_times(self._engine, set(chain.from_iterable(ids)))
        return [
            each
            for each, own in zip(read, ids, strict=True)
            if all(each.sent_at > times.get(name, 0) for name in own)
        ]

    def _reject(self, reasons: dict[Message, str]) -> None:
        if not reasons:
            return
        # Whose a bad message is cannot be told, and one from before a `forget` may be that user's.
        since = last_forgotten_at(self._engine)
        keep_rejects(
            self._engine,
            [
                Reject(*message[:3], reason, message.content if (message.sent_at or 0) > since else None)
                for message, reason in reasons.items()
            ],
        )
        for message, reason in reasons.items():
            if reason not in self._reasons and len(self._reasons) < _MOST_WARNINGS:
                self._reasons.add(reason)
                logger.warning(
                    "Rejected offset %d of partition %d: %s. `afterclick rejects` lists this and any others.",
                    *(message.offset, message.partition, reason.rstrip(".")),
                )

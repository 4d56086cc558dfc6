"""One Kafka topic, read as a member of a consumer group that commits offsets only when it is told to."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from xxhash import xxh3_64_hexdigest

from afterclick.errors import AfterclickError, InputError

BATCH_MESSAGES = 5000
BATCH_BYTES = 8 * 2**20
BATCH_SECONDS = 0.5
CONNECT_SECONDS = 10.0
_WARNING_SECONDS = 30  # between two warnings of one kind

_URL = re.compile(r"kafka://([\w.:,\[\]-]+)/([A-Za-z0-9._-]{1,249})")
_DEFAULTS = {
    "client.id": "afterclick",
    "auto.offset.reset": "earliest",
    "enable.metrics.push": "false",  # librdkafka would send its statistics to the broker
    "log_level": "2",  # its errors reach `_on_error` as well
}
# How long a killed process keeps its partitions. Under Kafka 4's group protocol, only the broker may say.
_SESSION = {"session.timeout.ms": "10000"}
_FIXED = {"enable.auto.commit": "false", "enable.partition.eof": "true"}
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)

logger = logging.getLogger(__name__)


class Address(NamedTuple):
    brokers: str
    topic: str


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    sent_at: int | None  # by Kafka's timestamp
    content: bytes | None

    @property
    def id(self) -> str:
        """The same each time that it is read. The time tells it from one of an earlier topic of this name."""
        return f"kafka-{xxh3_64_hexdigest(repr(self[:4]).encode())}"


def parse_address(url: str) -> Address:
    if match := _URL.fullmatch(url):
        return Address(*match.groups())
    # The URL is not repeated, as it may hold a password.
    raise InputError(
        "The source must be kafka://HOST[:PORT][,HOST...]/TOPIC. "
        "Passwords and other settings go in the file that --properties names."
    )


def read_properties(file: Path) -> dict[str, str]:
    """librdkafka's settings, as kcat reads them."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text.") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if setting := re.fullmatch(r"([a-z][a-z0-9_.]*)\s*=\s*(.*)", line):
            properties[setting[1]] = setting[2]
        elif line and not line.startswith(("#", "!")):
            raise InputError(f"{file}, line {number}: write name=value, as in security.protocol=SASL_SSL.")
    return properties


class Topic:
    def __init__(self, address: Address, properties: Mapping[str, str]) -> None:
        """`properties` must name the `group.id`."""
        self._address = address
        self._assigned = False
        self._ended: set[int | None] = set()
        self._connected = False
        self._cause = ""
        self._warned_at: dict[int, float] = {}
        session = {} if properties.get("group.protocol") == "consumer" else _SESSION
        settings = {**_DEFAULTS, **session, **properties, **_FIXED, "bootstrap.servers": address.brokers}
        try:
            self._consumer = Consumer({**settings, "error_cb": self._on_error})
        except KafkaException as error:
            raise InputError(f"Kafka's settings cannot be used: {error.args[0].str()}") from None

    def join(self) -> None:
        """Check that the topic is there, and ask for a share of its partitions."""
        brokers, name = self._address
        try:
            refusal = self._consumer.list_topics(name, timeout=CONNECT_SECONDS).topics[name].error
        except KafkaException as error:
            self._consumer.poll(0)  # which reports why
            cause = self._cause or error.args[0].str()
            raise AfterclickError(f"Cannot reach Kafka at {brokers}: {cause}") from None
        if refusal:
            raise InputError(f"Cannot read the topic {name} at {brokers}: {refusal.str()}.")
        self._connected = True
        self._consumer.subscribe([name], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def poll(self) -> list[Message]:
        batch: list[Message] = []
        size, deadline = 0, time.monotonic() + BATCH_SECONDS
        while (
            len(batch) < BATCH_MESSAGES and size < BATCH_BYTES and (left := deadline - time.monotonic()) > 0
        ):
            if (record := self._consumer.poll(left)) is None:
                break
            if error := record.error():
                self._on_fetch_error(error, record.partition())
                continue
            content, (_, milliseconds) = record.value(), record.timestamp()
            sent_at = milliseconds * 1000 if milliseconds > 0 else None
            batch.append(
                Message(self._address.topic, record.partition() or 0, record.offset() or 0, sent_at, content)
            )
            size += len(content or b"")
        return batch

    def commit(self, messages: Sequence[Message]) -> None:
        last = {message.partition: message.offset for message in messages}
        offsets = [TopicPartition(self._address.topic, number, at + 1) for number, at in last.items()]
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            # As when the group gave up on us during an outage. What is read again still counts once.
            logger.warning("Offsets were not committed: %s", error.args[0].str())

    @property
    def has_ended(self) -> bool:
        """Whether the end of each of our partitions has been reached."""
        return self._assigned and all(each.partition in self._ended for each in self._consumer.assignment())

    def close(self) -> None:
        self._consumer.close()

    def _on_assign(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = True
        self._ended -= {each.partition for each in partitions}

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._assigned = False

    def _on_fetch_error(self, error: KafkaError, partition: int | None) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._ended.add(partition)
        elif error.fatal() or error.code() in _REFUSALS:
            raise AfterclickError(f"Cannot read the topic {self._address.topic}: {error.str()}")
        else:
            self._on_error(error)

    def _on_error(self, error: KafkaError) -> None:
        """librdkafka reconnects by itself."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # which only sums up the errors before it
            self._cause = error.str()
        now = time.monotonic()
        if self._connected and now - self._warned_at.get(error.code(), -_WARNING_SECONDS) >= _WARNING_SECONDS:
            self._warned_at[error.code()] = now
            logger.warning("Kafka: %s. Trying again.", error.str())

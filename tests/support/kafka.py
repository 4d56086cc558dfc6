"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback for as long as its producer lives."""

import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

PARTITIONS = 4  # the mock makes a topic with this many when it is first written to
# The mock lets a group form only after three seconds, and form again only after a session has run out.
QUICK_SESSIONS = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "300"}


class MockKafka:
    def __init__(self, topic: str = "events") -> None:
        self.topic, self.sent = topic, 0
        self._producer = Producer(
            {
                "test.mock.num.brokers": 1,
                "enable.metrics.push": False,
                "log_level": 4,
                "compression.type": "lz4",
            }
        )
        [broker] = self._producer.list_topics(topic, timeout=10).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"
        self.url = f"kafka://{self.brokers}/{topic}"

    def send(self, messages) -> None:
        for message in messages:
            content = orjson.dumps(message) if isinstance(message, dict) else message
            self._producer.produce(self.topic, content, partition=self.sent % PARTITIONS)
            self.sent += 1
        assert self._producer.flush(10) == 0

    def committed(self, group: str) -> int:
        """How many messages the group has committed."""
        settings = {"bootstrap.servers": self.brokers, "group.id": group, "enable.metrics.push": False}
        with Consumer(settings) as consumer:
            partitions = [TopicPartition(self.topic, number) for number in range(PARTITIONS)]
            return sum(max(each.offset, 0) for each in consumer.committed(partitions, timeout=10))

    def close(self) -> None:
        self._producer.close()

import socket
from contextlib import closing

import pytest

from afterclick.errors import AfterclickError, InputError
from afterclick.integrations import kafka as client
from afterclick.integrations.kafka import Address, Topic, parse_address, read_properties

SECRET = "hunter2=#x"


def test_an_address_names_brokers_and_a_topic():
    assert parse_address("kafka://a:1,[::1]:2/shop.events-v1") == ("a:1,[::1]:2", "shop.events-v1")


@pytest.mark.parametrize(
    "url", ["kafka://me:hunter2@host/t", "kafka://host", "http://host/t", "kafka://host/^.*"]
)
def test_any_other_url_is_refused_without_being_repeated(url):
    with pytest.raises(InputError, match="must be kafka://") as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)


def test_properties_are_read_and_never_quoted(tmp_path):
    file = tmp_path / "kafka.properties"
    file.write_bytes(f"\ufeff# ours\r\n\r\nsasl.username = me\r\nsasl.password={SECRET}\r\n".encode())
    assert read_properties(file) == {"sasl.username": "me", "sasl.password": SECRET}
    file.write_text(f"sasl.username=me\nsasl.password: {SECRET}\n")
    with pytest.raises(InputError, match="line 2") as refusal:
        read_properties(file)
    with pytest.raises(InputError, match=r"sasl\.pasword") as misspelt:
        Topic(Address("127.0.0.1:1", "t"), {"group.id": "g", "sasl.pasword": SECRET})
    assert "hunter2" not in f"{refusal.value} {misspelt.value}"


def test_a_missing_topic_is_named(kafka):
    topic = Topic(Address(kafka.brokers, "evnets"), {"group.id": "g"})
    with closing(topic), pytest.raises(InputError, match=r"topic evnets .*Unknown topic"):
        topic.join()


def test_a_broker_that_cannot_be_reached_is_named_with_the_cause(kafka, monkeypatch, capfd):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.3)
    sasl = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    sasl |= {"sasl.username": "me", "sasl.password": SECRET}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        cases = [(closed, {}, "refused"), (kafka.brokers, sasl, "SASL")]
        for brokers, properties, cause in cases:
            topic = Topic(Address(brokers, kafka.topic), {"group.id": "g", **properties})
            message = f"Cannot reach Kafka at {brokers}: .*{cause}"
            with closing(topic), pytest.raises(AfterclickError, match=message) as refusal:
                topic.join()
            assert "hunter2" not in str(refusal.value)
    assert "hunter2" not in capfd.readouterr().err

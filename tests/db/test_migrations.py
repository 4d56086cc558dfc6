"""A database of the first release, opened by today's code."""

import pytest
from alembic import command, config
from sqlalchemy import create_engine, insert

from afterclick.clock import DAY
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.request_ids import RequestSigner, Served
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.tables import events, orders, requests, version_days
from tests.support.events import START, LogBench


@pytest.fixture
def released(database_settings):
    """An engine on revision 0001, which nothing has upgraded yet."""
    database_settings.home.mkdir()
    engine = create_engine(database_settings.database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        migrations = config.Config(attributes={"connection": connection})
        migrations.set_main_option("script_location", "afterclick.db:migrations")
        command.upgrade(migrations, "0001")
    yield engine
    engine.dispose()


def test_the_mix_of_versions_covers_requests_from_before_and_after(released, database_settings):
    signer, first = RequestSigner(released), Served("u", START, "v1", "champion")
    held = first._replace(requested_at=START + DAY, model="v2", holdout="year", period=3)
    with released.begin() as connection:
        for served in (first, first, held):
            row = {"requested_at": served.requested_at, "user_id": "u", "item_ids": "[]"}
            connection.execute(insert(requests).values(request_id=signer.sign(served), **row))

    bench = LogBench(database_settings)
    recorder = RequestRecorder(bench.engine)
    for served in (first, first._replace(model="v3")):
        recorder.add(signer.sign(served), served, [])
    recorder.flush()

    day = START // DAY
    assert bench.rows(version_days) == [
        (0, day, "", "v1", 3),
        (0, day, "", "v3", 1),
        (3, day + 1, "year", "v2", 1),
    ]


def test_a_click_that_the_release_counted_is_not_counted_again_when_its_impression_comes(
    released, database_settings
):
    request = RequestSigner(released).sign(Served("u", START, "v1", "champion"))
    row = {"timestamp": START, "received_at": START, "requested_at": START, "trigger_given": False}
    row |= {"event": "click", "user_id": "u", "item_id": "a1", "request_id": request}
    with released.begin() as connection:
        connection.execute(insert(events), [row, row])

    bench = LogBench(database_settings)
    bench.log.append([Incoming(kind, "u", "a1", request_id=request) for kind in ("impression", "click")])

    assert (bench.by_arm("impressions"), bench.by_arm("clicks")) == ({"champion": 1}, {})
    assert [row.event for row in bench.rows(events)] == ["click", "click", "impression"]


def test_a_purchase_of_the_release_can_be_refunded(released, database_settings):
    request = RequestSigner(released).sign(Served("u", START, "v1", "treatment"))
    row = {"event": "purchase", "user_id": "u", "timestamp": START, "received_at": START}
    with released.begin() as connection:
        connection.exec_driver_sql("INSERT INTO orders (user_id, timestamp, value) VALUES ('u', 1, 5)")
        for item_id, value in (("a1", 5), ("a2", 7)):
            sale = {"item_id": item_id, "value": value, "credited_to": request, "trigger_given": False}
            connection.execute(insert(events), [row | sale])
            connection.exec_driver_sql(
                f"INSERT INTO orders (user_id, timestamp, value) VALUES ('u', {START}, {value})"
            )

    bench = LogBench(database_settings)
    bench.log.append([Incoming("refund", "u", "a1")])

    assert bench.by_arm("refunded") == {"treatment": 5}
    assert [order.refunded for order in bench.rows(orders)] == [0, 5, 0]

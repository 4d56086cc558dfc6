"""`afterclick ingest` against librdkafka's mock cluster."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import create_engine, func, make_url, select

from afterclick.config.data import ReadingConfig
from afterclick.db.locks import holding
from afterclick.eventlog.tables import events
from afterclick.integrations import consume as consuming
from afterclick.integrations.kafka import parse_address
from afterclick.online.store import OnlineHistories
from tests.support.events import LogBench
from tests.support.kafka import QUICK_SESSIONS


def orders(count):
    """They have no event ids, and each lists one item twice."""
    return [
        {"event": "purchase", "user_id": f"u{n % 3}", "item_id": [f"a{n}", "b", "b"]} for n in range(count)
    ]


def stored(bench):
    with bench.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(events))


@contextmanager
def ingesting(kafka, settings, folder):
    properties = folder / "kafka.properties"
    properties.write_text("\n".join(map("=".join, QUICK_SESSIONS.items())))
    command = [sys.executable, "-m", "afterclick", "ingest", kafka.url, "--group=g", "--json"]
    with subprocess.Popen(
        [*command, f"--properties={properties}"],
        env=os.environ | settings.environment(),
        stdout=subprocess.PIPE,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.1)


@pytest.mark.system
def test_each_event_counts_once_across_a_kill_and_sigterm_stops_cleanly(kafka, local_settings, tmp_path):
    bench = LogBench(local_settings)
    kafka.send([b"{broken", *orders(400)])
    # The lock holds the process after its first write to the database, with more of its batch to store.
    with holding(bench.engine, "history"), ingesting(kafka, local_settings, tmp_path) as process:
        wait_until(lambda: stored(bench), process)
        process.kill()
        process.wait()
    before = stored(bench)
    assert 0 < before < 1200
    assert kafka.committed("g") == 0

    with ingesting(kafka, local_settings, tmp_path) as process:
        wait_until(lambda: stored(bench) >= 1200, process)
        process.terminate()
        counts = json.loads(process.communicate()[0])
    assert process.returncode == 0
    assert (counts["messages"], counts["rejected"], kafka.committed("g")) == (401, 1, 401)
    assert (counts["accepted"], counts["duplicates"]) == (1200 - before, before)
    assert Counter(row.item_id for row in bench.rows(events)) == {"b": 800} | {f"a{n}": 1 for n in range(400)}
    assert sum(sum(row.totals) for row in OnlineHistories(local_settings).read(["u0", "u1", "u2"])) == 1200


def test_messages_wait_in_kafka_through_a_database_outage(
    kafka, local_settings, postgresql_url, monkeypatch, caplog
):
    settings = replace(local_settings, database_url=postgresql_url)
    bench, url = LogBench(settings), make_url(postgresql_url)
    server = create_engine(
        url.set(drivername="postgresql+psycopg", database="postgres"), isolation_level="AUTOCOMMIT"
    )
    kafka.send(orders(5))
    monkeypatch.setattr(consuming, "RETRY_SECONDS", 0.01)
    committed_meanwhile = []

    def allow_connections(allowed):
        with server.connect() as connection:
            connection.exec_driver_sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS {allowed}")
            connection.exec_driver_sql(
                f"SELECT pg_terminate_backend(pid, 999) FROM pg_stat_activity WHERE datname='{url.database}'"
            )

    def on_record(record):
        if record.msg.startswith("Reading"):
            allow_connections(False)
        elif record.msg.startswith("Events cannot be stored"):
            committed_meanwhile.append(kafka.committed("g"))
            allow_connections(True)
        return True

    monkeypatch.setattr(consuming.logger, "filters", [on_record])
    properties = {"group.id": "g", "group.protocol": "consumer"}  # with which the group forms at once
    with caplog.at_level("INFO", consuming.logger.name):
        counts = consuming.consume(
            settings, parse_address(kafka.url), ReadingConfig(), properties, until_end=True
        )
    server.dispose()
    assert committed_meanwhile == [0]
    assert (counts["accepted"], stored(bench), kafka.committed("g")) == (15, 15, 5)

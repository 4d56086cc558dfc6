"""How fast `ingest` and `export-log` are: `python -m benchmarks.integrations FOLDER`."""

import argparse
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import orjson

from afterclick.clock import iso, wall_clock
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import open_database, writing
from afterclick.eventlog.request_ids import RequestSigner, Served
from afterclick.settings import Settings
from benchmarks.timing import AFTERCLICK, GIB, Row, run_watched
from tests.support.kafka import MockKafka

SEGMENT = Path(__file__).parents[1] / "examples" / "segment.yaml"
SHOWN = 9  # with one click, a visit is ten events


def visits(settings: Settings, count: int) -> Iterator[tuple[Served, str, list[str]]]:
    """Each is of one of 10,000 users, at random."""
    signer, chance = RequestSigner(open_database(settings)), random.Random(0)
    for _ in range(count):
        served = Served(f"u{chance.randrange(10_000)}", wall_clock(), "v1", "champion", trigger_id="i0")
        items = [f"i{number}" for number in chance.sample(range(50_000), 20)]
        yield served, signer.sign(served), items


def ingest(settings: Settings, count: int) -> Iterator[Row]:
    def calls() -> Iterator[dict[str, object]]:
        for number, (served, request_id, items) in enumerate(visits(settings, count)):
            call = {
                "anonymousId": served.user_id,
                "timestamp": iso(served.requested_at),
                "request_id": request_id,
            }
            listed = {"products": [{"product_id": item} for item in items[:SHOWN]]}
            yield call | {"messageId": f"s{number}", "event": "Product List Viewed", "properties": listed}
            yield call | {
                "messageId": f"c{number}",
                "event": "Product Clicked",
                "properties": {"product_id": items[0]},
            }

    with closing(MockKafka()) as kafka:
        kafka.send(calls())
        command = [*AFTERCLICK, "ingest", kafka.url, f"--config={SEGMENT}", f"--home={settings.home}"]
        with subprocess.Popen(
            [*command, "--until-end", "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            process.stderr.readline()  # it has started, and reached the broker
            started = time.perf_counter()
            counts = json.loads(process.communicate()[0])
    assert counts["accepted"] == count * (SHOWN + 1), counts
    took = time.perf_counter() - started
    yield Row(f"`ingest`, {counts['accepted']:,} events", "events/s", counts["accepted"] / took)


def export_log(settings: Settings, count: int) -> Iterator[Row]:
    """The rows are written straight into the tables, since sending them would take far longer."""
    engine, remaining = open_database(settings), visits(settings, count)
    while batch := list(islice(remaining, 10_000)):
        with writing(engine) as connection:
            run_with_rows(
                connection,
                "INSERT INTO requests (request_id, requested_at, user_id, item_ids, scores) VALUES {rows}",
                [
                    (id_, s.requested_at, s.user_id, orjson.dumps(items).decode(), bytes(80))
                    for s, id_, items in batch
                ],
            )
    with writing(engine) as connection:
        for index in (
            "events_by_identity",
            "events_by_user",
            "actions_by_item",
        ):  # which an export never reads
            connection.exec_driver_sql(f"DROP INDEX {index}")
        connection.exec_driver_sql(f"""
            INSERT INTO events
                (event, user_id, item_id, request_id, timestamp, received_at, requested_at, trigger_given)
            SELECT iif(key < {SHOWN}, 'impression', 'click'), user_id, value, request_id,
                requested_at, requested_at, requested_at, false
            FROM requests, json_each(item_ids) WHERE key <= {SHOWN}""")
    command = [*AFTERCLICK, "export-log", "-o", settings.home / "warehouse", "--home", settings.home]
    first = run_watched(command)
    yield Row(f"`export-log`, {count * (SHOWN + 1):,} events and {count:,} requests", "s", first.seconds)
    yield Row("… peak memory", "GiB", first.peak_bytes / GIB)
    yield Row("… again, with nothing new", "s", run_watched(command).seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new folder to work in.")
    parser.add_argument("--ingest", type=int, default=20_000, metavar="VISITS")
    parser.add_argument("--export", type=int, default=500_000, metavar="VISITS")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    # Made-up events must never reach the stores of whoever runs this.
    for name in [name for name in os.environ if name.startswith("AFTERCLICK_")]:
        del os.environ[name]
    for work, count in ((ingest, options.ingest), (export_log, options.export)):
        for row in work(Settings.from_environment(options.folder / work.__name__), count) if count else ():
            print(row.markdown(), flush=True)

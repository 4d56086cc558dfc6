"""The server and a run against a literal reading of the rules, on one stream of untidy events."""

import random
from collections import Counter

import pytest

from afterclick.clock import DAY, HOUR, MINUTE, SECOND, to_datetime
from afterclick.data.counting import shows
from afterclick.data.workspace import open_workspace
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.tables import events, totals, user_days
from tests.support.events import START, LogBench
from tests.support.files import browsing, prepare

WINDOW = 7 * DAY


def untidy_stream(bench, seed, delays):
    """Events with their receipt times, in that order, and each request's time. Each has its own scenario."""
    chance, stream, requests = random.Random(seed), [], {}

    def send(kind, user, item, at, request=None, copies=(1, 1, 2, 3)):
        order_id = f"order{at}" if kind == "purchase" else None
        for _ in range(chance.choice(copies)):
            event_id = order_id or chance.choice([None, "same", str(chance.random())])
            stream.append((at + chance.choice(delays), Incoming(kind, user, item, at, request, event_id)))

    for _ in range(60):
        user, at = chance.choice("xy"), START + chance.randrange(10) * 3 * DAY + chance.randrange(90) * MINUTE
        request = bench.rank(user, requested_at=at, scenario=str(len(requests)))
        requests[request] = at
        for item in chance.sample("pqrs", 2):
            send("impression", user, item, at, request, copies=(0, 1, 1, 2))
            send("click", user, item, at + MINUTE, request, copies=(0, 1, 3))
        for item in chance.sample("pqrs", 2):
            after = chance.choice([-MINUTE, MINUTE, HOUR, WINDOW + MINUTE, WINDOW + 2 * MINUTE])
            send("purchase", user, item, at + after, chance.choice([None, None, "foreign", request]))
    return sorted(stream, key=lambda sent: sent[0]), requests


def literally(stream, requests):
    """The pairs of request and item that were shown, clicked, and bought (once for each purchase)."""
    shown = {(e.request_id, e.item_id) for _, e in stream if e.event == "impression"}
    clicks = [e for _, e in stream if e.event == "click" and (e.request_id, e.item_id) in shown]
    purchases, bought = {}, []
    for received_at, e in stream:
        if e.event == "purchase":
            purchases.setdefault((e.user_id, e.item_id, e.event_id), (received_at, e))
    for received_at, e in purchases.values():
        at = received_at if received_at - e.timestamp <= 30 * MINUTE else e.timestamp
        own = [c for c in clicks if (c.user_id, c.item_id) == (e.user_id, e.item_id)]
        before = [(c.timestamp, c.request_id) for c in own if at - WINDOW <= c.timestamp <= at]
        if e.request_id in requests or before:
            bought.append((e.request_id if e.request_id in requests else max(before)[1], e.item_id))
    return shown, {(e.request_id, e.item_id) for e in clicks}, bought


def as_rows(stream, requests):
    return [
        e._asdict()
        | {"timestamp": to_datetime(e.timestamp), "received_at": to_datetime(received_at)}
        | {"requested_at": to_datetime(requests[e.request_id]) if e.request_id in requests else None}
        for received_at, e in stream
    ]


@pytest.mark.parametrize(("seed", "source"), [(0, "server"), (1, "server"), (2, "files")])
def test_reports_and_labels_follow_the_same_rules(database_settings, tmp_path, seed, source):
    bench = LogBench(database_settings)
    # A file has no times of receipt, so it is compared with a server that got everything late.
    delays = (0, 20 * SECOND, 10 * MINUTE, DAY) if source == "server" else (HOUR, DAY, 20 * DAY)
    stream, requests = untidy_stream(bench, seed, delays)
    if source == "files":  # nor can it say which of two differing copies came first
        firsts = {}
        stream = [
            (at, firsts.setdefault((e[:3], e.event_id), e) if e.event == "purchase" else e)
            for at, e in stream
        ]
    shown, clicked, bought = literally(stream, requests)
    assert len(shown) > len(clicked) > 20 and len(bought) > 20

    for bench.now, event in stream:
        bench.log.append([event])
    scenarios = {request: str(number) for number, request in enumerate(requests)}
    for column, pairs in {"impressions": shown, "clicks": clicked, "purchases": bought}.items():
        reported = Counter({row.scenario: getattr(row, column) for row in bench.rows(user_days)})
        assert reported == Counter(scenarios[request] for request, _ in pairs), column
        assert bench.by_arm(column, totals) == {"champion": len(pairs)}
    assert len(bench.rows(events)) < len(stream)

    rows = as_rows(stream, requests)
    if source == "server":
        prepared = prepare(tmp_path, browsing(), server=rows)
    else:
        prepared = prepare(tmp_path, browsing() + rows)
    examples = [row for row in prepared.of("impression") if row["user_id"] in "xy"]
    assert sorted((row["request_id"], row["item_id"]) for row in examples) == sorted(shown)
    for label, pairs in {"clicked": clicked, "purchased": shown & set(bought)}.items():
        assert {(row["request_id"], row["item_id"]) for row in examples if row[label]} == pairs, label


@pytest.mark.parametrize("kind", ["LEFT", "SEMI"])
def test_pairing_clicks_with_impressions_does_not_compare_every_pair(kind):
    with open_workspace() as space:
        space.run("""
            CREATE TABLE events AS SELECT ['impression', 'click'][1 + n % 2] AS event,
                n % 7 AS user_id, n // 2 AS request_id, n % 5 AS item_id FROM range(1000) AS _(n)""")
        _, plan = space.row(
            f"EXPLAIN FROM events click {kind} JOIN events shown ON {shows('shown', 'click')}"
        )
    assert "HASH_JOIN" in plan and "NL_JOIN" not in plan

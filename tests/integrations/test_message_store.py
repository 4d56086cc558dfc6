import json
from itertools import count
from pathlib import Path

import orjson
import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.clock import HOUR, SECOND, wall_clock
from afterclick.config.data import ReadingConfig
from afterclick.config.load import load_config
from afterclick.data.read import lists
from afterclick.eventlog import rejects
from afterclick.eventlog.rejects import read_rejects
from afterclick.eventlog.tables import events, named_clicks, orders
from afterclick.integrations import second_names
from afterclick.integrations.kafka import Message
from afterclick.integrations.message_store import MessageStore
from afterclick.online.forget import forget
from afterclick.online.store import OnlineHistories
from tests.support import exports
from tests.support.events import LogBench

EXAMPLES = Path(__file__).parents[2] / "examples"
CLICK = {"event": "click", "user_id": "u", "item_id": "a1"}
OFFSETS = count()


def messages(*contents):
    encoded = (orjson.dumps(each) if isinstance(each, dict) else each for each in contents)
    return [Message("events", 0, next(OFFSETS), wall_clock(), content) for content in encoded]


def store_for(bench, reading=None, **settings):
    return MessageStore(bench.engine, bench.settings, reading or ReadingConfig(**settings))


def test_request_ids_attribute_and_histories_follow(database_settings):
    bench = LogBench(database_settings, wall_clock())
    shown = CLICK | {"request_id": bench.rank(arm="treatment")}
    batch = messages(shown | {"event": "impression"}, shown, CLICK | {"event": "purchase", "value": 9})

    assert store_for(bench).add(batch) == {"messages": 3, "accepted": 3}
    assert store_for(bench).add(batch) == {"messages": 3, "duplicates": 3}
    assert (bench.by_arm("clicks"), bench.by_arm("gmv")) == ({"treatment": 1}, {"treatment": 9})
    assert bench.rows(events)[-1].timestamp == batch[-1].sent_at
    [history] = OnlineHistories(bench.settings).read(["u"])
    assert [event.item_id for event in history.events("purchase")] == ["a1"]


def test_customers_orders_refunds_and_consent_are_carried(local_settings):
    bench = LogBench(local_settings)
    order = {"user_id": "u", "account": "c", "order_id": 7}
    batch = messages(
        order | {"event": "purchase", "item_id": ["a1", "b1"], "value": 10},
        order | {"event": "refund", "value": -4},
        CLICK | {"account": "c", "consent": {"ads": False}},
    )
    store = store_for(bench, columns={"customer_id": "account", "personalise": "consent.ads"})
    assert (store.add(batch)["accepted"], store.add(batch)["duplicates"]) == (4, 4)
    owners = [(row.user_id, row.customer_id, row.order_id) for row in bench.rows(events)]
    assert owners == [("u", "c", "7")] * 3 + [("", None, None)]
    assert [(row.value, row.refunded) for row in bench.rows(orders)] == [(5, 2), (5, 2)]


def test_a_customer_or_a_refusal_of_consent_needs_no_visitor(local_settings):
    bench, bare = LogBench(local_settings), CLICK | {"user_id": None}
    batch = messages(bare | {"customer_id": "c"}, bare | {"personalise": False}, bare)
    assert store_for(bench).add(batch) == {"messages": 3, "accepted": 2, "rejected": 1}
    assert [(row.user_id, row.customer_id) for row in bench.rows(events)] == [("customer:c", "c"), ("", None)]


@pytest.mark.parametrize("tracker", ["ga4", "segment", "snowplow"])
def test_a_trackers_refund_of_an_order_comes_off_it(local_settings, tracker):
    bench, reading = LogBench(local_settings), load_config(EXAMPLES / f"{tracker}.yaml").data
    order, refund = (step for step in exports.steps() if step.order == "T0")
    for step in (order, refund):
        store_for(bench, reading).add(messages(getattr(exports, tracker)(step)))
    assert sum(row.refunded for row in bench.rows(orders)) == pytest.approx(exports.REFUND)


def test_ga4_counts_as_its_file_would_however_it_is_cut_and_repeated(local_settings):
    bench, reading = LogBench(local_settings), load_config(EXAMPLES / "ga4.yaml").data
    batch = messages(*(exports.ga4(step) for step in exports.steps() if step.kind != "refund"))
    for start, end in ((0, 3), (3, 60), (3, None), (0, None)):  # the first cut parts two names of a click
        store_for(bench, reading).add(batch[start:end])

    stored = bench.rows(events)
    kinds = [row.event for row in stored]
    assert [kinds.count(kind) for kind in ("impression", "click", "cart", "purchase")] == [90, 30, 10, 20]
    assert sum(row.value for row in stored if row.event == "purchase") == exports.VALUE


def test_only_another_name_of_the_same_click_is_dropped(database_settings, monkeypatch):
    monkeypatch.setattr(second_names, "MOST_KEPT", 5)
    bench = LogBench(database_settings)
    clicks = [
        ("view", 0, None),
        ("select", 1, "r"),
        ("view", 30, None),
        ("view", 31, None),
        ("select", 99, None),
    ]
    clicks += [("view", 100, "s")]
    batch = messages(
        *(
            CLICK | {"event": name, "timestamp": 1.7e9 + at, "request_id": request}
            for name, at, request in clicks
        )
    )
    store_for(bench, event_names={"click": ["select", "view"]}).add(batch)
    assert [row.timestamp // SECOND - 1.7e9 for row in bench.rows(events)] == [1, 30, 31, 100]
    assert len(bench.rows(named_clicks)) == 5


def test_bad_messages_are_set_aside_whole_and_can_be_listed(database_settings, monkeypatch):
    monkeypatch.setattr(lists, "MAX_LIST", 3)
    bench = LogBench(database_settings)
    faults = {
        b"\x1b[2J\0": "not a JSON object",
        orjson.dumps(CLICK | {"user_id": None}): "user_id",
        orjson.dumps(CLICK | {"item_id": ["a", "b"], "value": [1, 1e13]}): "value",
        orjson.dumps(CLICK | {"scenario": "\0"}): "scenario",
        orjson.dumps(CLICK | {"timestamp": wall_clock() + HOUR}): "in the future",
        orjson.dumps(CLICK | {"item_id": list("abcd")}): "more than 3 items",  # which fails the reader
    }
    batch = messages(CLICK, *faults, CLICK)
    assert store_for(bench).add(batch) == {"messages": 8, "rejected": 6, "accepted": 2}
    assert [row.item_id for row in bench.rows(events)] == ["a1", "a1"]

    def listed(*options):
        return CliRunner(env=bench.settings.environment()).invoke(app, ["rejects", *options]).output

    reasons = {row["offset"]: row["reason"] for row in json.loads(listed("--json"))["messages"]}
    for message, fault in zip(batch[1:-1], faults.values(), strict=True):
        assert fault in reasons[message.offset]
    assert r"\u001b[2J" in listed()


def test_only_the_latest_rejects_are_kept_and_each_once(database_settings, monkeypatch):
    monkeypatch.setattr(rejects, "MOST_KEPT", 3)
    bench, batch = LogBench(database_settings), messages(b"a", b"b", b"c", b"d" * (rejects.MAX_CONTENT + 1))
    store_for(bench).add(batch)
    store_for(bench).add(batch[2:])
    assert [row["content"] for row in read_rejects(bench.engine, 10)[1]] == [None, "c", "b"]


def test_forget_reaches_rejects_and_the_topic_does_not_bring_the_user_back(database_settings):
    user_id = "żółw/1"
    bench, click = LogBench(database_settings), CLICK | {"user_id": user_id}
    store = store_for(bench)
    batch = messages(click, CLICK, json.dumps(click)[:-1].encode(), click | {"event": "wink"}, b"{other")
    store.add(batch)

    forget(bench.settings, user_id)
    assert [row["content"] for row in read_rejects(bench.engine, 10)[1]] == ["{other"]
    counts = store.add([*batch, *messages(click | {"item_id": "later"})])
    assert (counts["forgotten"], counts["accepted"]) == (1, 1)
    assert [(row.user_id, row.item_id) for row in bench.rows(events)] == [("u", "a1"), (user_id, "later")]
    assert {row["content"] for row in read_rejects(bench.engine, 10)[1]} == {None}


def test_forgetting_a_customer_leaves_no_reject_or_hashed_click_of_their_devices(database_settings):
    bench = LogBench(database_settings)
    owners = [("phone", "ann"), ("tablet", "ann"), ("tablet", "bob"), ("laptop", "bob")]
    clicks = [
        CLICK | {"event": "view", "user_id": user, "customer_id": customer} for user, customer in owners
    ]
    bad = [CLICK | {"user_id": user, "value": -1} for user in ("phone", "tablet", "laptop")]
    store_for(bench, event_names={"click": ["select", "view"]}).add(messages(*clicks, *bad))

    forget(bench.settings, "ann")
    assert [json.loads(row["content"]) for row in read_rejects(bench.engine, 10)[1]] == bad[2:]
    assert len(bench.rows(named_clicks)) == 1
    assert [row.user_id for row in bench.rows(events)] == ["tablet", "laptop"]

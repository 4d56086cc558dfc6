from collections import Counter
from pathlib import Path

import orjson
import pytest

from afterclick.config.data import ReadingConfig
from afterclick.config.load import load_config
from afterclick.data.messages import read_messages
from tests.support import exports

EXAMPLES = Path(__file__).parents[2] / "examples"
CLICK = {"event": "click", "user_id": "u", "item_id": "a"}


def read(messages, reading=None, **settings):
    encoded = [orjson.dumps(each) if isinstance(each, dict) else each for each in messages]
    results = read_messages(encoded, reading or ReadingConfig(**settings))
    return [each if isinstance(each, str) else [event.fields for event in each] for each in results]


@pytest.mark.parametrize("tracker", ["ga4", "segment", "snowplow"])
def test_the_example_configs_read_their_trackers_messages(tracker):
    reading = load_config(EXAMPLES / f"{tracker}.yaml").data
    steps = [step for step in exports.steps() if step.kind != "refund"]
    results = read(map(getattr(exports, tracker), steps), reading)

    events = [event for result in results for event in result]
    kinds = Counter(event["event"] for event in events)
    assert kinds == {"impression": 90, "click": 60, "cart": 10, "purchase": 20}
    assert sum(event["value"] for event in events if event["event"] == "purchase") == exports.VALUE
    for step, result in zip(steps, results, strict=True):
        when = int(step.time.timestamp() * 1e6)
        found = [(event["user_id"], event["item_id"], event["timestamp"]) for event in result]
        assert found == [(step.visitor, item, when) for item in step.items]
    # A file that had no items at all would be refused.
    assert read([getattr(exports, tracker)(steps[0])], reading) == [[]]


def test_each_bad_message_has_its_reason_and_leaves_the_others_alone():
    faults = {
        b"{broken": "not a JSON object",
        b"[1]": "not a JSON object",
        b'{"event": "caf\xe9"}': "not a JSON object",
        b"{}": "event is missing",
        orjson.dumps(CLICK | {"event": "wink"}): "event is not one of",
        orjson.dumps(CLICK | {"item_id": ["a", None]}): "item_id is missing",
        orjson.dumps(CLICK | {"value": -1}): "value is negative",
        orjson.dumps(CLICK | {"value": "1,234"}): "value can be read in two ways",
        orjson.dumps(CLICK | {"timestamp": "03/04/2024"}): "timestamp can be read in two ways",
    }
    plain = orjson.dumps(CLICK)
    good = [plain, b"\xef\xbb\xbf" + plain, b"\0\0\0\0\n" + plain, CLICK | {"timestamp": "13/04/2024"}]
    *results, tombstone = read([*faults, *good, None])

    for reason, result in zip(faults.values(), results, strict=False):
        assert reason in result
    assert results[len(faults) :] == [[CLICK]] * 3 + [[CLICK | {"timestamp": 1712966400_000000}]]
    assert tombstone == []


def test_no_message_changes_how_another_is_read():
    columns = {"item_id": "p.item", "user_id": "visitor", "order_id": "order?", "order_total": "total?"}
    order = {"event": "purchase", "visitor": "u", "order": "o"}
    results = read(
        [
            {"visitor": "u", "p": {"item": "a", "request_id": "r" * 300}},
            {"visitor": "u", "Visitor": "w", "p.item": "b", "request_id": "s"},
            order | {"p": {"item": ["a", "b"]}, "total": 10},
            order | {"p": {"item": "c"}, "total": 4, "visitor": None, "user_id": "x"},
        ],
        columns=columns,
        event="click",
    )
    assert results[:2] == [[CLICK | {"request_id": "r" * 300}], [CLICK | {"item_id": "b", "request_id": "s"}]]
    assert [[(e.get("user_id"), e["value"]) for e in result] for result in results[2:]] == [
        [("u", 5), ("u", 5)],
        [(None, 4)],
    ]


def test_a_time_is_required_once_the_config_names_it():
    assert read([CLICK], columns={"timestamp": "at"}) == ["timestamp is missing"]


def test_flags_and_lists_of_impressions_become_events():
    flagged = {"user_id": "u", "item_id": "a", "clicked": True}
    results = read([flagged, CLICK | {"shown": ["a", "b"]}], columns={"impressions": "shown"})
    assert [[(event["event"], event["item_id"]) for event in result] for result in results] == [
        [("impression", "a"), ("click", "a")],
        [("click", "a"), ("impression", "a"), ("impression", "b")],
    ]

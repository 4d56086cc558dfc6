from collections import Counter
from dataclasses import replace

import pyarrow as pa

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
from afterclick.data.schema import ALL_SPLITS, STORED_EVENTS
from afterclick.features.offline.targets import (
    MOST_CLICKS,
    MOST_CLICKS_ON_ITEM,
    MOST_LINES,
    MOST_ORDERS,
    MOST_ORDERS_OF_ITEM,
    targets_of,
)
from tests.support.logs import SPEC, START, event, random_events


def targets(events, spec=SPEC):
    rows = [{"clicked": False, "purchased": False, "sampled": False, "split": -1, **row} for row in events]
    return targets_of(pa.Table.from_pylist(rows, STORED_EVENTS), spec).to_pylist()


def triggered(events):
    return [(t["trigger_id"], t["items"], t["time"] - START) for t in targets(events) if t["trigger_id"]]


def orders(events):
    return [(t["user_id"], t["items"]) for t in targets(events) if t["is_order"]]


def test_a_click_is_asked_for_as_soon_as_the_one_before_it_is_known():
    events = [event("click", "u", "a", 0, received_at=START + SECOND), event("click", "u", "b", MINUTE)]
    events += [event("click", "u", "c", 3 * MINUTE), event("click", "other", "d", 2 * MINUTE)]
    assert triggered(events) == [("a", ["b"], SECOND), ("b", ["c"], MINUTE)]


def test_a_cart_is_a_trigger_only_if_the_config_says_so_and_never_a_target():
    events = [
        event(kind, "u", i, n * MINUTE)
        for n, (kind, i) in enumerate(zip(["click", "cart", "click"], "abc", strict=True))
    ]
    for cart_triggers, trigger in ((False, "a"), (True, "b")):
        found = targets(events, replace(SPEC, cart_triggers=cart_triggers))
        assert [(t["trigger_id"], t["items"]) for t in found if t["items"] != ["a"]] == [(trigger, ["c"])]


def test_a_click_after_a_long_pause_has_no_trigger():
    later = SPEC.trigger_window + 1
    *_, last = targets([event("click", "u", "a", 0), event("click", "u", "b", later)])
    assert (last["trigger_id"], last["items"], last["time"]) == (None, ["b"], START + later)


def test_a_logged_trigger_stands_even_for_an_anonymous_visitor():
    events = [event("click", "u", "a", 0), event("click", "u", "b", MINUTE, trigger_id="x")]
    events += [event("click", None, "c", 2 * MINUTE, trigger_id="y"), event("click", None, "d", 3 * MINUTE)]
    assert triggered(events) == [("x", ["b"], MINUTE), ("y", ["c"], 2 * MINUTE)]


def test_a_reload_is_no_target_and_clicks_at_one_instant_do_not_trigger_each_other():
    assert not triggered([event("click", "u", "a", 0), event("click", "u", "a", MINUTE)])
    assert not triggered([event("click", "u", "a", 0), event("click", "u", "b", 0)])


def test_a_click_says_whether_it_was_really_shown_and_then_bought():
    events = [event("click", "u", "start", 0)]
    for n, (item, flags) in enumerate({"real": {"purchased": True}, "made up": {"sampled": True}}.items(), 1):
        events += [event("impression", "u", item, n * MINUTE, request_id=item, clicked=True, **flags)]
        events += [event("click", "u", item, n * MINUTE + 1, request_id=item)]
    flags = {t["items"][0]: (t["is_shown"], t["purchased"]) for t in targets(events) if t["trigger_id"]}
    assert flags == {"real": (True, True), "made up": (False, False)}


def test_an_order_is_the_lines_that_share_an_id_or_else_a_user_and_an_instant():
    events = [event("purchase", "u", item, at, order_id="1") for item, at in [("b", 0), ("a", 5), ("b", 9)]]
    events += [event("purchase", "u", item, at) for item, at in [("c", 20), ("d", 20), ("e", 21)]]
    events += [event("purchase", None, item, 30, order_id="2") for item in "fg"]
    events += [event("purchase", None, item, 40) for item in "hi"]
    assert orders(events) == [("u", ["a", "b"]), ("u", ["c", "d"]), ("u", ["e"]), (None, ["f", "g"])]


def test_an_order_is_asked_for_before_its_first_line_and_known_after_its_last():
    events = [event("purchase", "u", "a", 0, order_id="1", received_at=START + HOUR)]
    (order,) = targets([*events, event("purchase", "u", "b", MINUTE, order_id="1")])
    assert (order["time"], order["known_at"], order["trigger_id"]) == (START, START + HOUR, None)


def test_the_clicks_that_stand_in_for_purchases_are_no_targets():
    events = [
        event(kind, "u", item, n * MINUTE) for n, item in enumerate("abc") for kind in ("click", "purchase")
    ]
    assert [t["is_order"] for t in targets(events)] == [True] * 3


def test_each_user_has_a_bounded_say():
    hammering = [event("click", "u", "ab"[n % 2], n * SECOND) for n in range(50)]
    crawling = [event("click", "u", f"i{n}", n * SECOND) for n in range(MOST_CLICKS + 50)]
    ordering = [event("purchase", "u", f"i{n}", n * SECOND) for n in range(MOST_ORDERS + 50)]
    reordering = [event("purchase", "u", "a", 0, order_id=f"o{n}") for n in range(50)]
    hoarding = [event("purchase", "u", f"i{n}", 0) for n in range(MOST_LINES + 50)]

    assert Counter(t["items"][0] for t in targets(hammering)) == dict.fromkeys("ab", MOST_CLICKS_ON_ITEM)
    assert len(targets(crawling)) == MOST_CLICKS
    assert len(targets(ordering)) == MOST_ORDERS
    assert len(targets(reordering)) == MOST_ORDERS_OF_ITEM
    assert [len(items) for _, items in orders(hoarding)] == [MOST_LINES]


def test_a_user_whose_impressions_were_set_aside_has_none():
    events = [event("click", user, item, n) for user in ("robot", "u") for n, item in enumerate("ab")]
    events += [event("impression", "robot", "a", DAY, request_id="r", split=len(ALL_SPLITS))]
    assert {t["user_id"] for t in targets(events)} == {"u"}


def test_targets_come_in_the_order_they_became_known_whatever_the_order_of_the_rows():
    events = random_events(0)
    found = targets(events)

    assert len(found) > 50 and found == targets(events[::-1])
    assert [t["known_at"] for t in found] == sorted(t["known_at"] for t in found)
    assert all(t["time"] <= t["known_at"] and t["trigger_id"] not in t["items"] for t in found)


def test_an_empty_log_has_none():
    assert targets([]) == []


def test_a_click_without_a_scenario_takes_one_that_impressions_have():
    shown = [event("impression", "u", "a", n, scenario=name) for n, name in enumerate(["cart", "product"])]
    clicks = [event("click", "u", f"i{n}", n * MINUTE) for n in range(1, 30)]
    own = event("click", "u", "z", HOUR, scenario="mail")

    *others, last = targets([*shown, *clicks, own])

    assert {t["context_0"] for t in others} == {"cart", "product"} and last["context_0"] == "mail"
    assert {t["context_0"] for t in targets(clicks)} == {None}

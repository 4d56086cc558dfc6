from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from afterclick.clock import DAY, HOUR, MINUTE, SECOND
from afterclick.data.event_kinds import AFTER_CLICK, EVENT_KINDS
from afterclick.errors import InputError
from afterclick.eventlog.events import Incoming, Receipt
from afterclick.eventlog.tables import events, orders, totals, user_days
from afterclick.eventlog.watermark import advance_watermark
from tests.support.events import START, LogBench


@pytest.fixture
def bench(database_settings):
    return LogBench(database_settings)


def test_events_are_summed_under_the_request_that_led_to_them(bench):
    request = bench.rank(arm="treatment", experiment="e", period=3, trigger_id="a0", scenario="home")
    bench.now += DAY
    bench.log.append(
        [
            *(Incoming("impression", "u", item, request_id=request) for item in ("a1", "a2", "b1")),
            Incoming("click", "u", "b1", request_id=request, revenue=0.5, scenario="claimed"),
            Incoming("cart", "u", "b1", request_id=request, value=100),
            Incoming("purchase", "u", "b1", request_id=request, value=100, revenue=10),
        ]
    )
    [day], [total] = bench.rows(user_days), bench.rows(totals)
    assert day[:9] == (3, START // DAY, "u", "e", "", "treatment", "home", START, START)
    assert total[:5] == ("v1", "e", "", "treatment", "home")
    for row in day, total:
        assert (row.impressions, row.clicks, row.carts, row.purchases) == (3, 1, 1, 1)
        assert (row.similar_impressions, row.similar_clicks) == (2, 0)
        assert (row.cross_impressions, row.cross_clicks) == (1, 1)
        assert (row.revenue, row.gmv) == (10.5, 100)


def test_without_a_trigger_an_impression_is_neither_similar_nor_cross(bench):
    bench.log.append([Incoming("impression", "u", "a1", request_id=bench.rank())])
    [day] = bench.rows(user_days)
    assert (day.impressions, day.similar_impressions, day.cross_impressions) == (1, 0, 0)


def test_batches_that_share_a_commit_each_get_their_own_receipt(bench):
    click, forged = Incoming("click", "u", "a1", event_id="1"), Incoming("click", "v", "a1", request_id="x")
    receipts = bench.log.append([click], [], [forged, click, forged])
    assert receipts == [Receipt(1, 0, 0), Receipt(0, 0, 0), Receipt(1, 2, 1)]
    assert [row.user_id for row in bench.rows(events)] == ["u", "v"]


def test_a_retry_counts_once_and_a_second_purchase_counts_again(bench):
    first = Incoming("purchase", "u", "a1", request_id=bench.rank(), event_id="1", value=5)
    assert bench.log.append([first, first]) == [Receipt(1, 1, 0)]
    assert bench.log.append([first]) == [Receipt(0, 1, 0)]
    assert bench.log.append([first._replace(event_id=name) for name in ("2", None, None)]) == [
        Receipt(3, 0, 0)
    ]
    assert bench.by_arm("gmv") == {"champion": 20}
    assert len(bench.rows(orders)) == 4


def test_racing_retries_count_once(bench):
    users = [f"u{n}" for n in range(20)]
    batch = [Incoming("click", user, "a1", request_id=bench.shown(user), event_id=user) for user in users]
    with ThreadPoolExecutor(6) as pool:
        receipts = [receipt for [receipt] in pool.map(bench.log.append, [batch, batch[::-1]] * 3)]
    assert sum(receipt.accepted for receipt in receipts) == 20
    assert bench.by_arm("clicks") == bench.by_arm("clicks", totals) == {"champion": 20}


def test_events_that_share_an_id_are_all_kept_and_their_retry_is_not(bench):
    lines = [("purchase", "u", "a1"), ("purchase", "u", "a2"), ("purchase", "v", "a1"), ("cart", "u", "a1")]
    batch = [Incoming(*line, event_id="order") for line in lines]
    assert bench.log.append(batch[:2], batch[2:], batch) == [Receipt(2, 0, 0)] * 2 + [Receipt(0, 4, 0)]
    assert bench.log.append(batch) == [Receipt(0, 4, 0)]
    assert len(bench.rows(orders)) == 3


@pytest.mark.parametrize("named", [True, False], ids=["new event ids", "no event ids"])
def test_an_item_takes_one_impression_and_one_click_in_a_request_in_any_order(bench, named):
    stories = set(permutations(["impression", "impression", "click", "click"]))
    for story in stories:
        request = bench.rank(trigger_id="a0")
        for number, kind in enumerate(story):
            event_id = f"{request}{number}" if named else None
            sent = Incoming(kind, "u", "a1", None, request, event_id, revenue=float(kind == "click"))
            assert bench.log.append([sent, sent])[0].accepted == (kind not in story[:number])
    for row in (*bench.rows(user_days), *bench.rows(totals)):
        assert (row.impressions, row.clicks, row.similar_clicks, row.revenue) == (len(stories),) * 4


def test_clicks_on_an_item_that_was_never_shown_count_for_nothing(bench):
    request = bench.shown()
    bench.log.append([Incoming("click", "u", "b1", None, request, str(n), revenue=1) for n in range(1000)])
    for row in (*bench.rows(user_days), *bench.rows(totals)):
        assert (row.impressions, row.clicks, row.revenue) == (1, 0, 0)
    assert [row.event for row in bench.rows(events)] == ["impression", "click"]


def test_impressions_of_items_that_the_request_did_not_return_are_dropped(bench):
    request = bench.signer.sign(bench.served(), [f"a{n}" for n in range(20)])
    batch = [Incoming(k, "u", f"a{n}", None, request) for n in range(520) for k in ("impression", "click")]
    assert bench.log.append(batch) == [Receipt(540, 0, 0, not_returned=500)]
    assert bench.by_arm("impressions") == bench.by_arm("clicks") == {"champion": 20}


def test_a_request_id_that_is_not_ours_for_this_user_counts_nowhere(bench):
    ids = [bench.rank("someone else"), bench.rank()[1:], "r-17", "é" * 40]
    [receipt] = bench.log.append([Incoming("click", "u", "a1", request_id=id_, revenue=9) for id_ in ids])
    assert receipt == Receipt(4, 0, 4)
    assert bench.rows(user_days) == bench.rows(totals) == []
    assert [row.request_id for row in bench.rows(events)] == ids


def test_a_purchase_goes_to_the_last_recommended_click_before_it_in_any_order_of_arrival(bench):
    bench.now += DAY
    for number, order in enumerate(permutations(range(4))):
        user = f"u{number}"
        story = [
            Incoming("click", user, "a1", START + HOUR, bench.shown(user, arm="earlier")),
            Incoming("click", user, "a1", START + 2 * HOUR, bench.shown(user, arm="last")),
            Incoming("purchase", user, "a1", START + 3 * HOUR, value=10, revenue=1),
            Incoming("click", user, "a1", START + 4 * HOUR, bench.shown(user, arm="after")),
        ]
        for index in order:
            bench.log.append([story[index]])
    assert bench.by_arm("purchases") == bench.by_arm("revenue") == {"last": 24}
    assert bench.by_arm("gmv") == {"last": 240}
    assert sum(bench.by_arm("purchases", totals).values()) == 24


@pytest.mark.parametrize(("delay", "credited"), [(0, True), (7 * DAY, True), (7 * DAY + 1, False)])
def test_the_window_limits_attribution(bench, delay, credited):
    bench.log.append([Incoming("click", "u", "a1", request_id=bench.shown())])
    bench.now += delay
    bench.log.append([Incoming("cart", "u", "a1"), Incoming("purchase", "u", "a1", bench.now, value=3)])
    assert bench.by_arm("gmv") == ({"champion": 3} if credited else {})
    assert [order.value for order in bench.rows(orders)] == [3]


@pytest.mark.parametrize(("lag", "arm"), [(MINUTE, "last"), (29 * MINUTE, "last"), (HOUR, "earlier")])
def test_a_purchase_from_a_slow_clock_goes_to_the_click_just_before_it(bench, lag, arm):
    for name in ("earlier", "last"):
        bench.now += DAY
        bench.log.append([Incoming("click", "u", "a1", request_id=bench.shown(arm=name))])
    bench.now += 5 * SECOND
    bench.log.append([Incoming("purchase", "u", "a1", bench.now - lag, value=3)])
    assert bench.by_arm("gmv") == {arm: 3}


@pytest.mark.parametrize(("lag", "clicked"), [(10 * MINUTE, False), (3 * HOUR, True)])
def test_an_order_from_a_slow_clock_does_not_come_before_its_users_first_request(bench, lag, clicked):
    request = bench.shown()
    bench.now += MINUTE
    if clicked:
        bench.log.append([Incoming("click", "u", "a1", bench.now - lag - SECOND, request)])
    bench.log.append([Incoming("purchase", "u", "a1", bench.now - lag, value=3)])
    [order], [day] = bench.rows(orders), bench.rows(user_days)
    assert order.timestamp >= day.first_request_at


def test_an_untimed_click_does_not_claim_the_purchase_that_was_sent_before_it(bench):
    request = bench.shown()
    bench.log.append([Incoming("purchase", "u", "a1", value=3), Incoming("click", "u", "a1", None, request)])
    assert bench.by_arm("gmv") == {}


def test_other_items_users_and_unrecommended_clicks_earn_no_credit(bench):
    bench.log.append(
        [
            Incoming("click", "u", "a2", request_id=bench.shown("u", "a2")),
            Incoming("click", "v", "a1", request_id=bench.shown("v")),
            Incoming("impression", "u", "a1", request_id=bench.rank()),
            Incoming("click", "u", "a1"),
            Incoming("click", "u", "a1", request_id=bench.rank()),
            Incoming("purchase", "u", "a1", value=3),
        ]
    )
    assert bench.by_arm("purchases") == {}


def test_untimed_actions_keep_their_order_and_no_timestamp_is_after_its_receipt(bench):
    bench.log.append([Incoming(kind, "u", "a1") for kind in ("impression", "impression", "click", "cart")])
    bench.log.append(
        [Incoming("click", "u", "a1", START + MINUTE), Incoming("click", "u", "a1", START - DAY)]
    )
    rows = bench.rows(events)
    assert [row.timestamp - START for row in rows] == [-2, -2, -1, 0, 0, -DAY]
    assert {row.received_at for row in rows} == {START}


def test_a_far_future_timestamp_refuses_the_whole_batch(bench):
    with pytest.raises(InputError, match="timestamp"):
        bench.log.append([Incoming("click", "u", "a1"), Incoming("click", "u", "a1", START + HOUR)])
    assert bench.rows(events) == []


def test_a_replica_with_a_slow_clock_cannot_write_before_the_seal(bench):
    advance_watermark(bench.engine, START + 5)
    bench.log.append([Incoming("click", "u", "a1")])
    assert bench.rows(events)[0].received_at == START + 5


def test_text_stays_text_in_a_batch_larger_than_one_statement(bench):
    user = "'); DROP TABLE events; -- %s ? {rows} :name 007 é"
    request = bench.rank(user, scenario=user)
    batch = [Incoming("cart", user, user, request_id=request, event_id=f"{user}{n}") for n in range(1500)]
    assert bench.log.append(batch) == [Receipt(1500, 0, 0)]
    assert [(row.user_id, row.scenario, row.carts) for row in bench.rows(user_days)] == [(user, user, 1500)]


def test_events_from_a_clock_that_is_ahead_keep_their_order(bench):
    ahead = {"a3": 3 * MINUTE, "a1": MINUTE, "a2": 2 * MINUTE}
    bench.log.append([Incoming("click", "u", item, START + by) for item, by in ahead.items()])
    times = {row.item_id: row.timestamp for row in bench.rows(events)}
    assert times["a1"] < times["a2"] < times["a3"] == START


@pytest.mark.parametrize("kind", AFTER_CLICK)
def test_each_later_action_counts_for_its_request_or_else_for_the_last_click(bench, kind):
    bench.log.append([Incoming("click", "u", "a1", request_id=bench.shown(arm="clicked"))])
    bench.now += MINUTE
    bench.log.append(
        [Incoming(kind, "u", "a1"), Incoming(kind, "u", "a2", request_id=bench.rank(arm="named"))]
    )

    for table in (user_days, totals):
        assert bench.by_arm(EVENT_KINDS[kind].plural, table) == {"clicked": 1, "named": 1}

from itertools import permutations

import pytest

from afterclick.clock import DAY, MINUTE
from afterclick.eventlog.archive import apply_retention
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.tables import orders, totals, user_days, waiting_refunds
from tests.support.events import LogBench


@pytest.fixture
def bench(database_settings):
    return LogBench(database_settings)


def buy(bench, item_id, value, arm, user_id="u", **fields):
    bench.now += MINUTE
    request_id = bench.rank(user_id, arm=arm)
    bench.log.append([Incoming("purchase", user_id, item_id, request_id=request_id, value=value, **fields)])


def refund(bench, item_id="", user_id="u", **fields):
    bench.now += MINUTE
    return bench.log.append([Incoming("refund", user_id, item_id, **fields)])[0]


def test_a_refund_counts_once_for_its_purchases_arm_and_takes_no_more_than_was_bought(bench):
    buy(bench, "a1", 60, "old")
    buy(bench, "a1", 40, "new")
    buy(bench, "a1", 7, "stranger", user_id="other")

    elsewhere = bench.rank(arm="today")
    receipts = [refund(bench, "a1", value=50, event_id="r", request_id=elsewhere) for _ in range(2)]
    assert [receipt.duplicates for receipt in receipts] == [0, 1]
    assert bench.by_arm("refunded") == {"new": 40, "old": 10}

    refund(bench, "a1", value=1000)
    buy(bench, "a1", 5, "later")
    for table in (user_days, totals):
        assert bench.by_arm("refunded", table) == {"new": 40, "old": 60}
        assert bench.by_arm("refunds", table) == {"new": 1, "old": 1}
    assert [order.value - order.refunded for order in bench.rows(orders)] == [0, 0, 7, 5]


def test_an_orders_refund_is_spread_over_its_lines_even_once_they_are_archived(bench):
    buy(bench, "a1", 30, "first", order_id="o")
    buy(bench, "a2", 10, "second", order_id="o")
    buy(bench, "a2", 10, "other order", order_id="p")
    refund(bench, order_id="unknown")
    bench.now += 100 * DAY
    assert apply_retention(bench.engine, bench.settings, bench.now) == 4
    assert bench.rows(waiting_refunds) == []

    refund(bench, user_id="back office", order_id="o", value=20)
    assert bench.by_arm("refunded") == {"first": 15, "second": 5}
    refund(bench, "a2", order_id="o")
    assert bench.by_arm("refunded") == {"first": 15, "second": 10}


def test_a_customer_returns_on_one_device_what_they_bought_on_another(bench):
    buy(bench, "a1", 30, "phone", user_id="phone", customer_id="c")
    refund(bench, "a1", user_id="laptop", customer_id="c")
    assert bench.by_arm("refunded") == {"phone": 30}


def test_reports_are_the_same_in_whatever_order_a_refund_its_purchase_and_its_clicks_arrive(bench):
    for number, order in enumerate(permutations(range(4))):
        user_id, start = f"u{number}", bench.now
        first, last = (bench.shown(user_id, arm=arm) for arm in ("first", "last"))
        events = [
            Incoming("click", user_id, "a1", start + 1, first),
            Incoming("click", user_id, "a1", start + 2, last),
            Incoming("purchase", user_id, "a1", start + 3, value=10),
            Incoming("refund", user_id, "a1", start + 4, value=4),
        ]
        for index in order:
            bench.now += MINUTE
            bench.log.append([events[index]])
    sums = [bench.by_arm(name) for name in ("gmv", "refunded", "refunds")]
    assert sums == [{"last": 240}, {"last": 96}, {"last": 24}]

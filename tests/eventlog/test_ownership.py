import pytest

from afterclick.eventlog.events import Incoming
from afterclick.eventlog.request_ids import ANONYMOUS
from afterclick.eventlog.tables import events, orders, totals, user_days
from tests.support.events import LogBench


@pytest.fixture
def bench(database_settings):
    return LogBench(database_settings)


def test_an_event_belongs_to_its_requests_customer_and_an_impression_to_no_other(bench):
    logged_in, logged_out = bench.rank(customer_id="ann"), bench.rank()
    bench.log.append(
        [
            Incoming(kind, "u", "a1", request_id=request_id, customer_id=customer_id)
            for request_id, customer_id in ((logged_in, None), (logged_out, "bob"))
            for kind in ("impression", "purchase")
        ]
    )
    assert [row.customer_id for row in bench.rows(events)] == ["ann", "ann", None, "bob"]


def test_events_without_consent_name_nobody_and_count_once_in_the_totals_alone(bench):
    request_id, earlier = bench.rank(ANONYMOUS), bench.rank("secret")
    ids = {"customer_id": "secret", "event_id": "secret", "order_id": "secret"}
    batch = [
        *(Incoming(kind, "secret", "a1", request_id=request_id) for kind in ("impression", "click")),
        Incoming("purchase", "secret", "a1", request_id=request_id, value=9, **ids),
        Incoming("refund", "secret", "", value=2, personalise=False, **ids),
        Incoming("click", "secret", "a2", request_id=earlier, personalise=False),
        Incoming("purchase", "someone else", "a1", value=100, personalise=False, **ids),
    ]
    assert [receipt.accepted for _ in range(2) for receipt in bench.log.append(batch)] == [6, 0]

    stored = str([bench.rows(table) for table in (events, orders)])
    assert "secret" not in stored and earlier[-16:] not in stored
    assert bench.rows(user_days) == []
    sums = [bench.by_arm(name, totals)["champion"] for name in ("clicks", "gmv", "refunded")]
    assert sums == [1, 9, 2]

"""Customers in a log of files: no request, real or made up, reads a history before its link was known."""

import pyarrow as pa

from afterclick.clock import MINUTE
from afterclick.data.customers import customer_history_id
from afterclick.data.schema import STORED_EVENTS
from afterclick.features.offline.logins import as_logged_in
from afterclick.features.offline.requests import take_apart
from afterclick.features.offline.targets import targets_of
from tests.support.logs import SPEC, START

ANN = customer_history_id("ann")


def log(*rows):
    """Each row is a kind, a visitor, a customer and an item, a minute after the one before."""
    names, events = ("event", "user_id", "customer_id", "item_id"), []
    for minute, row in enumerate(rows):
        more = {"request_id": f"r{minute}", "split": 0} if row[0] == "impression" else {"split": -1}
        events.append(
            dict(zip(names, row, strict=True), timestamp=START + minute * MINUTE, sampled=False, **more)
        )
    return pa.Table.from_pylist(events, STORED_EVENTS)


def test_a_request_sees_another_visitors_click_from_their_login_on():
    asks = ("impression", "phone", "ann", "x")
    events = log(
        ("click", "tablet", None, "early"),
        asks,
        ("impression", "tablet", None, "x"),
        ("impression", "tablet", "ann", "x"),
        asks,
        ("impression", "tablet", None, "x"),
        ("impression", "tablet", "bob", "x"),
    )
    triggers = take_apart(events, SPEC).requests["trigger_id"].to_pylist()
    assert triggers == [None, "early", "early", "early", "early", None]


def test_the_request_before_a_click_is_a_customers_only_once_they_have_logged_in():
    events = log(
        *(("click", "u", customer, item) for customer, item in zip([None, "ann", "ann"], "abc", strict=True))
    )
    tables = take_apart(events, SPEC)
    targets = as_logged_in(targets_of(events, SPEC), tables.timeline, tables.logins).to_pylist()
    read = {target["items"][0]: target["history_id"] for target in targets}
    assert (read["b"], read["c"]) == ("u", ANN)

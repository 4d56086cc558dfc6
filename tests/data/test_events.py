"""How an export's rows become events."""

from datetime import UTC, date, datetime

import pytest

from tests.support.files import as_csv, browsing, event, prepare, read, read_and_count, write


@pytest.mark.parametrize(
    ("day", "clock"),
    [
        ("2024-03-25", "09:14:36"),
        ("25/03/2024", "9:14:36 AM"),
        (20240325, 91436),
        (date(2024, 3, 25), "09:14:36"),
    ],
)
def test_a_date_and_a_time_of_day_are_one_instant(tmp_path, day, clock):
    rows = [event(0, "click", "u", "i", clock=time) | {"timestamp": day} for time in (clock, None)]

    found = read(
        write(tmp_path / "e.parquet", rows), columns={"time_of_day": "clock"}, time_zone="Europe/Warsaw"
    )

    assert found.column("timestamp") == [datetime(2024, 3, 25, 8, 14, 36, tzinfo=UTC)]
    assert found.rejected == {"timestamp is missing": 1}


def test_a_click_that_is_reported_under_two_names_counts_once(tmp_path):
    rows = [
        *(event(0, "select", "u", "a", "r1"), event(0.1, "view", "u", "a")),
        *(event(0.5, "view", "u", "a"), event(0.6, "select", "u", "a", "r2")),
        *(event(0.1, "view", "u", "b"), event(0.1, "view", "v", "a"), event(9, "view", "u", "a")),
        *(event(20, "select", "u", "a", "r3"), event(20.1, "view", "u", "a", "r4")),
    ]

    found, account = read_and_count(
        write(tmp_path / "e.parquet", rows), event_names={"click": ["select", "view"]}
    )

    assert found.column("request_id") == ["r1", "r2", None, None, None, "r3", "r4"]
    assert account.ignored == {"second names of one click": 2}


def test_the_names_that_are_not_listed_can_be_ignored_and_each_is_counted(tmp_path):
    rows = [
        event(0, name, "u", None if name == "scroll" else "i")
        for name in ("cart", "scroll", "Scroll", "fav", None)
    ]

    found, account = read_and_count(write(tmp_path / "e.csv", as_csv(rows)), event_names={"ignore": "*"})

    assert (account.used, account.ignored, found.rejected) == (
        1,
        {"scroll": 2, "fav": 1},
        {"event is missing": 1},
    )


def test_a_row_that_lists_what_was_shown_gives_a_request(tmp_path):
    rows = [
        event(60 * n + step, kind, f"u{n % 3}", f"i{n % 5}", f"r{n}", shown=f"i{n % 5}|i5|i{6 + n % 2}")
        for n in range(30)
        for step, kind in enumerate(("click", "purchase"))
    ]

    prepared = prepare(tmp_path, rows, data={"columns": {"impressions": "shown"}})

    assert prepared.validation.events == {"impression": 90, "click": 30, "purchase": 30}
    assert len(prepared.of("impression", clicked=True, purchased=True)) == 30
    assert not prepared.validation.sampled


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ({"unit_price": "each", "quantity": "n"}, [6, 4, 5]),
        ({"order_total": "total"}, [6, 6, 5]),
        ({}, [None] * 3),
    ],
)
def test_an_orders_lines_share_what_only_the_first_says(tmp_path, columns, values):
    text = """order_id,timestamp,user_id,item_id,each,n,total
        1,2024-03-01,u,a,2,3,12
        1,,,b,4,,
        2,2024-03-01,,a,5,1,5"""

    found = read(write(tmp_path / "e.csv", text), event="purchase", columns=columns)

    assert (found.column("user_id"), found.column("value")) == (["u", "u", None], values)


def test_orders_customers_and_refunds_are_stored_and_change_no_other_event(tmp_path):
    rows = [
        row | {"customer_id": "c", "order_id": "o" if row["event"] == "purchase" else None}
        for row in browsing()
    ]
    refunds = [
        event(9000, "refund", "u0", "i1", value=-5.0),
        event(9001, "refund", None, None, value=7.0, order_id="o"),
    ]

    plain, full = prepare(tmp_path / "a", browsing()), prepare(tmp_path / "b", rows + refunds)

    def without_new_columns(prepared):
        return sorted(str(row | {"order_id": None, "customer_id": None}) for row in prepared.rows)

    assert without_new_columns(full) == without_new_columns(plain)
    assert len(full.of("purchase", order_id="o", customer_id="c")) == 10
    stored = (full.log.location / "refunds.parquet").read_parquet()
    assert stored.select(["item_id", "value"]).to_pydict() == {"item_id": ["i1", None], "value": [5, 7]}
    found = full.validation
    assert (found.events["refund"], found.orders, found.value, found.refunded) == (2, 1, 10182.5, 12)
    assert (plain.validation.orders, full.log.summary.last) == (10, plain.log.summary.last)


def test_an_event_without_consent_is_anonymous(tmp_path):
    rows = [event(0, "click", "u", item) | {"personalize": flag} for item, flag in (("a", "no"), ("b", ""))]
    assert read(write(tmp_path / "e.csv", as_csv(rows))).column("user_id") == [None, "u"]

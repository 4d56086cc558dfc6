import csv
import json
from datetime import timedelta

import pytest

from afterclick.data.validation.result import InvalidLogError
from tests.support.files import as_csv, browsing, event, prepare, write


def only(*kinds):
    return [row for row in browsing() if row["event"] in kinds]


def changed(kind, **cells):
    return [row | cells if row["event"] == kind else row for row in browsing()]


def test_a_sound_log_passes_every_check(tmp_path):
    validation = prepare(tmp_path, browsing()).validation

    assert {check.status for check in validation.checks} == {"passed"}
    assert validation.events == {"impression": 120, "click": 40, "purchase": 10}
    assert (validation.users, validation.items, validation.rejected_file) == (7, 12, None)
    assert (validation.first, validation.last) == ("2024-03-01T00:00:00Z", "2024-03-02T15:01:00Z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Usable events: found 0.*e.csv"),
        ("timestamp,event,user_id,item_id\n,,,\n", "Usable events: found 0"),
        (as_csv(only("impression", "purchase")), "Clicked impressions: found 0.*e.csv"),
        (as_csv([r | {"clicked": 1} for r in only("impression")]), "Unclicked impressions: found 0"),
        (as_csv(changed("click", request_id="lost")), "never shown: found 100.00%.*e.csv.*'lost and i0'"),
        (as_csv(changed("click", event="tap")), r"(?s)23.53%.*in 40 rows.*e.csv, row 4, column event: 'tap'"),
        (
            as_csv([r | {"timestamp": int(round(r["timestamp"].timestamp(), -4))} for r in browsing()]),
            "Rounded times.*Export the log again",
        ),
    ],
    ids=["empty", "header", "no clicks", "all clicks", "never shown", "unknown kind", "rounded times"],
)
def test_a_bad_log_stops_with_its_cause_and_stores_nothing(tmp_path, text, message):
    with pytest.raises(InvalidLogError, match=message) as raised:
        prepare(tmp_path, data={"events": write(tmp_path / "e.csv", text)})

    assert not raised.value.validation.ok
    assert not (tmp_path / "log").exists()


def test_a_few_unusable_rows_are_counted_and_written_out(tmp_path):
    write(tmp_path / "days/1.csv", as_csv(browsing()))
    bad = [
        event(0, "click", "u", "i"),
        event(0, "click", "=cmd()", None),
        event(0, "cart", "u", "i", value=-2),
    ]
    second = write(tmp_path / "days/2.csv", as_csv(bad))

    validation = prepare(tmp_path, data={"events": "days"}).validation

    assert validation.rejected_by_reason == {"item_id is missing": 1, "value is negative or infinite": 1}
    with (tmp_path / "rejected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["file"], row["row"]) for row in rows] == [(second, "2"), (second, "3")]
    assert json.loads(rows[0]["content"])["user_id"] == "=cmd()"
    with pytest.raises(InvalidLogError, match=r"rejected\.csv"):
        prepare(tmp_path, data={"events": "days", "max_rejected": 0.01})


def test_a_catalogue_that_misses_some_items_warns_and_one_that_misses_all_fails(tmp_path):
    def with_items(*ids):
        items = write(tmp_path / "i.csv", as_csv([{"item_id": item, "category": "c"} for item in ids]))
        return prepare(tmp_path, browsing(), data={"items": items})

    assert "'i10'" in with_items("i0", "i1").warnings()["Events on catalogued items"]
    with pytest.raises(InvalidLogError, match="Its own ids look like 'SKU-1'"):
        with_items("SKU-1")


def test_a_catalogue_that_is_mostly_blank_or_unavailable_warns(tmp_path):
    def warnings(**cells):
        items = [{"item_id": f"i{n}", "category": "c", "price": 1, "available": None} for n in range(12)]
        changed = [item | cells for item in items[:11]] + items[11:]
        return list(
            prepare(
                tmp_path, browsing(), data={"items": write(tmp_path / "i.csv", as_csv(changed))}
            ).warnings()
        )

    assert warnings() == []
    assert warnings(category=None, price=None, available="no") == [
        "Items without a category",
        "Items without a price",
        "Available items",
    ]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([event(n, "cart", "robot", "i0") for n in range(99)], "Events of the busiest user"),
        ([event(n, "cart", None, "i0") for n in range(200)], "Events without a user"),
        ([event(-(10**6), "cart", "u0", "i0")], "Days in the longest silence"),
        ([event(n, "cart", "u0", "i0", event_id="order") for n in range(99)], "Repeated events"),
        ([event(n, "click", "u0", "i0", f"lost{n}") for n in range(9)], "Clicks on what was never shown"),
        ([row | {"event": "click"} for row in only("impression")[::2]], "Click-through rate"),
    ],
)
def test_an_odd_log_passes_with_a_warning(tmp_path, rows, warning):
    assert list(prepare(tmp_path, browsing() + rows).warnings()) == [warning]


def test_clicks_stamped_before_their_impressions_warn(tmp_path):
    rows = changed("click", request_id=None)
    early = [row | {"timestamp": row["timestamp"] - timedelta(minutes=2)} for row in rows[:80]]
    skewed = [e if e["event"] == "click" else row for e, row in zip(early, rows, strict=False)] + rows[80:]

    assert not prepare(tmp_path / "sound", rows).warnings()
    assert list(prepare(tmp_path / "skewed", skewed).warnings()) == ["Clicks that label nothing"]


def test_times_that_are_only_dates_warn_unless_triggers_are_logged(tmp_path):
    rows = [row | {"timestamp": row["timestamp"].date()} for row in browsing(100)]

    assert list(prepare(tmp_path / "bare", rows).warnings()) == ["Requests that can have a trigger"]
    assert not prepare(tmp_path / "logged", [row | {"trigger_id": "i0"} for row in rows]).warnings()


def test_a_context_column_that_varies_within_a_request_warns(tmp_path):
    rows = [
        row | {"page": row["user_id"], "badge": "sale" if row["item_id"] == "i0" else None}
        for row in browsing()
    ]

    prepared = prepare(tmp_path, rows, features={"context_columns": ["page", "badge"]})

    assert list(prepared.warnings()) == ["Requests in which badge varies"]


def test_a_client_that_reports_no_impressions_does_not_block_training(tmp_path):
    live = [event(n, "click", f"u{n % 7}", "i0", f"live{n}") for n in range(200)]

    prepared = prepare(tmp_path, browsing(), server=live)

    assert list(prepared.warnings()) == ["Live clicks on what was never reported as shown"]


ORDERS = [
    event(n, "purchase", "u0", item, order_id=f"o{n}", value=10.0 + n)
    for n in range(6)
    for item in ("i0", "i1")
]


@pytest.mark.parametrize(
    ("rows", "advice", "data", "figure"),
    [
        (
            [row | {"request_id": "home"} for row in only("impression", "click")],
            r"write \{request_id: null\}",
            {"columns": {"request_id": None}},
            ("requests", {"train": 32, "validation": 4, "test": 4}),
        ),
        (
            only("impression", "click") + ORDERS,
            r"\{value: null, order_total: value\}",
            {"columns": {"value": None, "order_total": "value"}},
            ("value", 75),
        ),
        (
            changed("purchase", value=None, revenue=2.0),
            r"\{value: revenue, revenue: null\}",
            {"columns": {"value": "revenue", "revenue": None}},
            ("value", 20),
        ),
        (
            browsing() + [event(n, "cart", "guest", "i0") for n in range(170)],
            r"add it to data\.null_values",
            {"null_values": "guest"},
            ("anonymous_share", 0.5),
        ),
    ],
    ids=["widget", "order total", "revenue", "guest"],
)
def test_a_column_that_means_something_else_stops_until_its_advice_is_followed(
    tmp_path, rows, advice, data, figure
):
    with pytest.raises(InvalidLogError, match=advice):
        prepare(tmp_path, rows)

    assert getattr(prepare(tmp_path, rows, data=data).validation, figure[0]) == figure[1]


def test_a_file_that_is_not_read_warns_and_old_rejects_do_not_linger(tmp_path):
    write(tmp_path / "days/1.csv", as_csv(browsing()))
    write(tmp_path / "days/2.dat", "more")
    write(tmp_path / "rejected.csv", "from an earlier log")

    warnings = prepare(tmp_path, data={"events": "days"}).warnings()

    assert "2.dat has another extension" in warnings["Files that were not read"]
    assert not (tmp_path / "rejected.csv").exists()

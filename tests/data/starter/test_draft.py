"""Where a name has two usual meanings, the data decides or the user is asked."""

import pytest
import yaml

from afterclick.data.starter.draft import draft_config
from tests.support.files import as_csv, browsing, event, write

ROWS = browsing(60)
BROWSED = [row for row in ROWS if row["event"] != "purchase"]


@pytest.fixture
def drafted(tmp_path):
    def drafted(rows):
        starter = draft_config(write(tmp_path / "e.csv", as_csv(rows)), tmp_path)
        data = yaml.safe_load(starter.text)["data"]
        asked = [question.split(":")[0].split(".")[-1] for question in starter.to_do]
        settled = {k: v for k, v in (data.get("columns") or {}).items() if k not in asked}
        return settled | data.get("event_names", {}), asked

    return drafted


def renamed(rows=ROWS, **names):
    """Both columns and event names."""
    return [{names.get(k, k): names.get(v, v) if k == "event" else v for k, v in row.items()} for row in rows]


def orders(**amounts):
    """Each function is given a line's own value and its order's total."""
    return BROWSED + [
        event(n, "purchase", "u0", item, order_id=n, **{k: f(paid, 2 * n + 12.5) for k, f in amounts.items()})
        for n in range(6)
        for item, paid in (("i0", n + 2.5), ("i1", n + 10.0))
    ]


def line(paid, total):
    return paid


def whole(paid, total):
    return total


def test_our_own_names_need_no_mapping(drafted):
    assert drafted(ROWS) == ({}, [])


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        (renamed(impression="view"), "impression"),
        (renamed(click="view"), "click"),
        (renamed([row for row in ROWS if row["event"] != "impression"], click="view"), "click"),
        (renamed([row for row in ROWS if row["event"] != "click"], impression="view"), "?"),
        ([event(n, kind, "u", f"i{n}") for n in range(9) for kind in ("view", "click")], "?"),
    ],
)
def test_view(drafted, rows, kind):
    assert drafted(rows) == ({kind: ["view"]}, ["event_names"] if kind == "?" else [])


@pytest.mark.parametrize(
    ("rows", "columns", "asked"),
    [
        (orders(total=line), {"value": "total"}, []),
        (orders(total=whole), {"order_total": "total"}, []),
        (orders(value=whole), {"value": None, "order_total": "value"}, []),
        (orders(total=whole, amount=line), {"value": "amount"}, []),
        (orders(revenue=line), {"value": "revenue", "revenue": None}, []),
        (orders(revenue=whole), {"order_total": "revenue", "revenue": None}, []),
        (orders(value=line, revenue=lambda *_: 0.5), {}, []),
        ([row | {"revenue": 0.1} if row["event"] == "click" else row for row in BROWSED], {}, []),
        (
            orders(total=whole, price=line, qty=lambda *_: 1),
            {"unit_price": "price", "quantity": "qty", "price": "price"},
            [],
        ),
        (orders(total=line, amount=lambda paid, _: paid * 2), {}, ["value"]),
        (orders(price=line, amount=lambda paid, _: int(paid)), {"price": "price"}, ["value"]),
    ],
)
def test_amounts(drafted, rows, columns, asked):
    assert drafted(rows) == (columns, asked)


@pytest.mark.parametrize(
    ("name", "columns", "asked"),
    [
        (lambda row: row["request_id"], {"request_id": "list_id"}, []),
        (lambda row: "home", {"scenario": "list_id"}, []),
        (lambda row: f"for-{row['user_id']}", {}, ["request_id"]),
    ],
)
def test_list_id(drafted, name, columns, asked):
    assert drafted(renamed([row | {"request_id": name(row)} for row in BROWSED], request_id="list_id")) == (
        columns,
        asked,
    )


@pytest.mark.parametrize(
    ("account", "columns", "asked"),
    [
        (
            lambda user: "c" if user == "u1" else "NULL",
            {"user_id": "anonymousId", "customer_id": "user_id"},
            [],
        ),
        (lambda user: f"c{user}", {"user_id": "anonymousId", "customer_id": "user_id"}, []),
        (lambda user: f"c{user < 'u3'}", {}, ["user_id"]),
        (lambda user: None, {"user_id": "anonymousId"}, []),
    ],
)
def test_two_user_columns(drafted, account, columns, asked):
    rows = [row | {"anonymousId": row["user_id"], "user_id": account(row["user_id"])} for row in ROWS]

    assert drafted(rows) == (columns, asked)


def test_a_date_is_joined_to_its_time_of_day_and_gives_way_to_a_whole_time(drafted):
    rows = [row | {"date": f"{row['timestamp']:%Y%m%d}", "time": f"{row['timestamp']:%T}"} for row in ROWS]

    assert drafted(renamed(rows, timestamp="unknown")) == ({"timestamp": "date", "time_of_day": "time"}, [])
    assert drafted(renamed(rows, timestamp="created_at")) == ({"timestamp": "created_at"}, [])


def test_names_without_items_are_ignored_and_unknown_ones_are_asked_about(drafted):
    rows = [
        *ROWS,
        event(0, "page_view", "u", None),
        event(0, "wishlist", "u", "i"),
        event(0, "rate", "u", "i"),
    ]

    assert drafted(rows) == ({"ignore": ["page_view", "wishlist"], "?": ["rate"]}, ["event_names"])

from datetime import timedelta

import pytest

from afterclick.data import writer
from afterclick.data.assemble import requests
from tests.support.files import START, browsing, event, prepare, write

DAY = 24 * 60


def labels(prepared, label, user="x"):
    return [
        (row["request_id"], row["item_id"]) for row in prepared.of("impression", user_id=user) if row[label]
    ]


def test_a_click_labels_the_impression_that_it_names_and_no_other(tmp_path):
    rows = [event(0, "impression", "x", item, "a") for item in "pq"] + [event(9, "impression", "x", "p", "b")]
    rows += [
        event(10, "click", "x", "p", "a"),
        event(11, "click", "x", "p", "a"),
        event(12, "click", "x", "q"),
    ]

    prepared = prepare(tmp_path, browsing() + rows)

    assert labels(prepared, "clicked") == [("a", "p")]
    assert [row["item_id"] for row in prepared.of("click", user_id="x", split=-1)] == ["p", "q"]


def test_where_no_click_names_a_request_it_labels_the_latest_impression_within_30_minutes(tmp_path):
    rows = [row | {"request_id": None} if row["event"] == "click" else row for row in browsing()]
    rows += [event(0, "impression", "x", item, "a") for item in "pqrs"] + [
        event(9, "impression", "x", "p", "b")
    ]
    rows += [event(10, "click", "x", "p"), event(30, "click", "x", "q"), event(30.01, "click", "x", "r")]
    rows += [event(-1, "click", "x", "s"), event(1, "click", "someone else", "s")]

    prepared = prepare(tmp_path, rows)

    assert labels(prepared, "clicked") == [("a", "q"), ("b", "p")]
    assert [row["request_id"] for row in prepared.of("click", user_id="x")] == [None, "b", "a", None]


def test_each_source_decides_for_itself_whether_its_clicks_name_requests(tmp_path):
    older = [event(-9, "impression", "x", "p", "a"), event(-8, "click", "x", "p")]
    newer = [*browsing(), event(0, "impression", "x", "q", "b"), event(1, "click", "x", "q")]
    events = [write(tmp_path / "older.parquet", older), write(tmp_path / "newer.parquet", newer)]

    assert labels(prepare(tmp_path, data={"events": events}), "clicked") == [("a", "p")]


def test_without_request_ids_one_users_impressions_at_one_instant_are_a_request(tmp_path):
    rows = browsing() + [event(0, "impression", user, "i0") for user in ("x", None)]

    prepared = prepare(tmp_path, [row | {"request_id": None} for row in rows])

    assert sum(prepared.validation.requests.values()) == 42
    assert len(prepared.of("impression", clicked=True)) == 40


@pytest.mark.parametrize("flagged", [True, False], ids=["flags", "click rows"])
@pytest.mark.parametrize("user", ["x", None])
def test_impressions_without_a_request_id_keep_their_labels_beside_those_with_one(tmp_path, user, flagged):
    rows = [event(0, "impression", user, item, clicked=flagged and item == "p") for item in "pq"]
    rows += [] if flagged else [event(1, "click", user, "p")]

    prepared = prepare(tmp_path, browsing() + rows)

    (click,) = prepared.of("click", user_id=user)
    assert labels(prepared, "clicked", user) == [(click["request_id"], "p")]
    assert len(prepared.of("impression", request_id=click["request_id"])) == 2


@pytest.mark.parametrize("flagged", [True, False], ids=["flags", "click rows"])
def test_anonymous_visitors_at_one_instant_stay_apart(tmp_path, flagged):
    rows = [event(0, "impression", None, "p", clicked=flagged and n < 3) for n in range(8)]
    rows += [] if flagged else [event(0, "click", None, "p")] * 3

    prepared = prepare(tmp_path / "a", browsing() + rows)

    examples = prepared.of("impression", user_id=None, split=0)
    assert len({row["request_id"] for row in examples}) == 8
    assert sum(row["clicked"] for row in examples) == 3
    assert prepared.rows == prepare(tmp_path / "b", rows[::-1] + browsing()).rows


def test_a_flags_click_comes_after_its_whole_list_and_still_earns_the_purchase(tmp_path):
    rows = [event(n / 60_000, "impression", "x", item, clicked=n == 0) for n, item in enumerate("pqr")]

    prepared = prepare(tmp_path, [*browsing(), *rows, event(0, "purchase", "x", "p")])

    (click,) = prepared.of("click", user_id="x")
    assert click["timestamp"] == START + timedelta(seconds=1)
    assert labels(prepared, "clicked") == labels(prepared, "purchased") == [(click["request_id"], "p")]


def test_a_click_under_another_user_joins_the_user_of_its_impression(tmp_path):
    rows = [event(0, "impression", "x", item, "a") for item in "pq"]
    rows += [
        event(1, "click", "y", "p", "a"),
        event(1, "click", None, "q", "a"),
        event(2, "purchase", "y", "p"),
    ]

    prepared = prepare(tmp_path, browsing() + rows)

    assert [row["user_id"] for row in prepared.of("click", request_id="a")] == ["x", "x"]
    assert labels(prepared, "purchased") == [("a", "p")]


@pytest.mark.parametrize(
    "exported",
    [
        lambda row: row | {"timestamp": row["timestamp"] + timedelta(seconds=2 * bool(row["request_id"]))},
        lambda row: row | {"request_id": None},
    ],
    ids=["another clock", "no request ids"],
)
def test_events_in_both_the_files_and_the_servers_log_count_once(tmp_path, exported):
    rows = [*browsing(), event(0, "click", "x", "p")]

    prepared = prepare(tmp_path, [exported(row) for row in rows], server=browsing())

    assert prepared.validation.events == {"impression": 120, "click": 41, "purchase": 10}
    assert (prepared.validation.duplicates, prepared.of("impression", sampled=True)) == (170, [])
    assert "Repeated events" not in prepared.warnings()


def test_an_event_without_consent_in_both_counts_once_too(tmp_path):
    in_file = [
        event(minutes, "cart", "x", "p", event_id=f"e{minutes}", personalise=False) for minutes in (1, 2)
    ]
    others = [row | {"event_id": None, "personalise": None} for row in browsing()]

    prepared = prepare(tmp_path, in_file + others, server=[event(1, "cart", None, "p", event_id="hashed")])

    assert prepared.validation.events["cart"] == 2


def test_a_request_id_that_users_share_is_told_apart(tmp_path):
    rows = [event(0, "impression", user, "p", "1") for user in "xy"] + [event(1, "click", "x", "p", "1")]

    prepared = prepare(tmp_path, browsing() + rows)

    assert (labels(prepared, "clicked"), labels(prepared, "clicked", "y")) == ([("1/x", "p")], [])
    assert len(prepared.of("impression", request_id="r0")) == 3


def test_a_purchase_goes_to_its_request_or_else_the_last_recommended_click_in_the_window(tmp_path):
    rows = [
        event(minutes, kind, "x", item, request)
        for minutes, item, request in [
            (0, "p", "a"),
            (9, "p", "b"),
            (0, "q", "a"),
            (9, "q", "b"),
            (0, "r", "a"),
        ]
        for kind in ("impression", "click")
    ]
    rows += [event(DAY, "purchase", "x", "p"), event(DAY, "purchase", "x", "q", "a")]
    rows += [event(2 * DAY + 1, "purchase", "x", "r")]

    prepared = prepare(tmp_path, browsing() + rows, attribution={"window": "2d"})

    assert labels(prepared, "purchased") == [("a", "q"), ("b", "p")]


def test_a_retried_purchase_counts_once_and_a_second_purchase_again(tmp_path):
    rows = [
        event(minutes, "purchase", "x", "p", event_id=name)
        for minutes, name in [(2, "a"), (1, "a"), (1, "b")]
    ]

    prepared = prepare(tmp_path, browsing() + rows)

    assert [row["timestamp"].minute for row in prepared.of("purchase", user_id="x")] == [1, 1]
    assert (prepared.validation.duplicates, prepared.validation.rejected) == (1, 0)


def test_lines_that_share_an_event_id_are_all_kept(tmp_path):
    lines = [("purchase", "x", "p"), ("purchase", "x", "q"), ("purchase", "y", "p"), ("cart", "x", "p")]
    rows = [event(0, *line, event_id="order") for line in lines]

    prepared = prepare(tmp_path, browsing() + rows + rows)

    kept = [(r["event"], r["user_id"], r["item_id"]) for r in prepared.rows if r["user_id"] in ("x", "y")]
    assert (sorted(kept), prepared.validation.duplicates) == (sorted(lines), 4)


@pytest.mark.parametrize("source", ["files", "files without request ids", "the server's log"])
def test_an_item_keeps_its_first_impression_and_click_in_a_request(tmp_path, source):
    request = None if source == "files without request ids" else "a"
    rows = [event(0, "impression", "x", "p", request, event_id=f"i{n}") for n in range(3)]
    rows += [event(n, "click", "x", "p", request, event_id=f"c{n}") for n in (3, 1, 2)]

    if source == "the server's log":
        prepared = prepare(tmp_path, browsing(), server=rows)
    else:
        prepared = prepare(tmp_path, browsing() + rows)

    own = [(r["event"], r["timestamp"].minute, r["clicked"]) for r in prepared.rows if r["user_id"] == "x"]
    assert own == [("impression", 0, True), ("click", 1, False)]


def test_a_repeated_impression_keeps_the_click_that_only_the_repeat_has(tmp_path):
    rows = [event(n, "impression", "x", "p", "a", clicked=n == 1) for n in range(3)]

    assert labels(prepare(tmp_path, browsing() + rows), "clicked") == [("a", "p")]


def test_a_live_click_under_another_users_request_labels_nothing(tmp_path):
    rows = [event(0, "impression", "x", "p", "a"), event(1, "click", "y", "p", "a")]

    assert labels(prepare(tmp_path, browsing(), server=rows), "clicked") == []


def test_excess_impressions_are_history_but_not_examples(tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "MAX_REQUEST_SIZE", 4)
    rows = [event(n, "impression", "x", item, "a") for n, item in enumerate("pqprstu")]

    prepared = prepare(tmp_path, browsing() + rows)

    assert [row["split"] for row in prepared.of("impression", user_id="x")] == [0, 0, 0, 0, -1, -1]


def test_each_user_and_each_anonymous_request_lies_in_one_partition(tmp_path, monkeypatch):
    rows = browsing() + [row | {"user_id": None} for row in browsing(prefix="anonymous") if row["request_id"]]
    whole = prepare(tmp_path / "whole", rows)
    monkeypatch.setattr(writer, "EVENTS_PER_PARTITION", 100)

    log = prepare(tmp_path / "cut", rows).log

    partitions = [partition.read_parquet().to_pylist() for partition in log.partitions()]
    owners = [{row["user_id"] or row["request_id"] for row in partition} for partition in partitions]
    assert len(partitions) == 4
    assert sum(map(len, partitions)) == len(rows)
    assert sum(map(len, owners)) == len(set.union(*owners))
    assert log.summary.fingerprint == whole.log.summary.fingerprint

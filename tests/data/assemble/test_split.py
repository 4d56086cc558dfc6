from datetime import timedelta

import pytest

from afterclick.clock import micros
from afterclick.errors import InputError
from tests.support.files import START, browsing, event, prepare

DATES = {"validation_from": START + timedelta(hours=32), "test_from": START + timedelta(hours=36)}


def sizes(prepared):
    return list(prepared.validation.requests.values())


def test_the_default_is_80_10_10_and_a_request_is_never_cut(tmp_path):
    scrolled = event(60 * 39, "impression", "u0", "late", "r0")

    prepared = prepare(tmp_path, [*browsing(40), scrolled])

    assert sizes(prepared) == [32, 4, 4]
    assert prepared.of("impression", item_id="late")[0]["split"] == 0


def test_three_requests_fill_the_three_parts(tmp_path):
    assert sizes(prepare(tmp_path, browsing(3))) == [1, 1, 1]


def test_dates_without_an_offset_are_in_the_logs_zone(tmp_path):
    split = {"validation_from": "2024-03-02", "test_from": "2024-03-02T06:00:00Z"}

    assert sizes(prepare(tmp_path, browsing(40), split=split, data={"time_zone": "Asia/Tokyo"})) == [
        15,
        15,
        10,
    ]


def test_a_rolling_split_ends_with_the_log(tmp_path):
    assert sizes(prepare(tmp_path, browsing(40), split={"validation": "10h", "test": "5h"})) == [25, 10, 5]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (
            {"validation_from": "2024-03-02", "test_from": "2025-01-01"},
            "in test.*Requests run from 2024-03-01",
        ),
        ({"validation_from": "2024-03-02", "test_from": "2024-03-01"}, "must be earlier"),
        ({"validation": "7d", "test": "1h"}, "in train"),
    ],
)
def test_a_split_that_does_not_fit_the_log_stops_the_run(tmp_path, split, message):
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, browsing(40), split=split)


def test_stray_requests_to_the_server_do_not_move_a_rolling_split(tmp_path):
    strays = [event(60 * hour, "impression", "x", "p", f"s{hour}") for hour in (99, 200, 201)]

    prepared = prepare(tmp_path, browsing(40), server=strays, split={"validation": "5h", "test": "5h"})

    assert sizes(prepared) == [30, 5, 8]
    assert any("follow a gap" in note for note in prepared.validation.notes)


def test_a_gap_in_the_files_themselves_is_not_passed_over(tmp_path):
    files = [*browsing(40), *browsing(3, start=6000, prefix="s")]

    with pytest.raises(InputError, match="in validation"):
        prepare(tmp_path, files, split={"validation": "5h", "test": "5h"})


def test_a_rolling_split_moves_on_once_the_server_fills_its_windows(tmp_path):
    served = browsing(12, start=6000, prefix="s")

    assert sizes(
        prepare(tmp_path, browsing(40), server=served, split={"validation": "5h", "test": "5h"})
    ) == [42, 5, 5]


def test_fixed_dates_hold_until_the_servers_log_outgrows_their_test(tmp_path):
    few = prepare(tmp_path / "few", browsing(40), server=browsing(3, start=3000, prefix="s"), split=DATES)
    many = prepare(tmp_path / "many", browsing(40), server=browsing(60, start=3000, prefix="s"), split=DATES)

    assert sizes(few) == [32, 4, 7]
    assert sizes(many) == [80, 10, 10]
    assert any("outgrown" in note for note in many.validation.notes)


def test_the_servers_events_come_as_it_saw_them(tmp_path):
    ranked, shown = START - timedelta(hours=1), 60 * 50
    server = [
        event(shown, "impression", "17850.0", "p", "s", requested_at=ranked, event_id="1"),
        event(shown + 1, "click", "17850.0", "p", event_id="2"),
        event(shown + 9, "cart", "17850.0", "p", event_id="3"),
    ]
    files = [*browsing(40), event(0, "cart", "u0", "i0", event_id="1"), server[1]]
    cut = micros(server[2]["timestamp"])

    prepared = prepare(tmp_path, files, server=server, received_before=cut)

    own = [(r["event"], r["request_id"], r["clicked"], r["split"]) for r in prepared.rows if r["received_at"]]
    assert own == [("impression", "s", True, 0), ("click", None, False, -1)]
    assert (prepared.validation.duplicates, len(prepared.of("cart"))) == (1, 1)
    assert prepared.log.summary.received_before == cut

import math
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterclick.errors import InputError
from tests.support.files import as_csv, as_json_lines, event, read, write

NOON = datetime(2024, 4, 3, 12, tzinfo=UTC)


@pytest.fixture
def cells(tmp_path):
    """What comes of a column that holds these values."""

    def cells(name, values, *, typed=False, **data):
        rows = [event(0, "click", "u", "i") | {name: value} for value in values]
        path = write(tmp_path / "e.parquet", rows) if typed else write(tmp_path / "e.csv", as_csv(rows))
        found = read(path, **data)
        return found.column(name), found.rejected

    return cells


def test_ids_survive_exactly(cells, tmp_path):
    ids = [
        "007",
        str(2**53 + 1),
        "NA",
        "Nan",
        "{3F25-04E0}",
        "[x]",
        "Zoë",
        "1.10",
        "1e5",
        "it's",
        'a "b", c',
        "=1+1",
    ]
    assert cells("user_id", ids) == (ids, {})

    numbers = as_json_lines([event(0, "click", user, "i") for user in (2**53 + 1, 2**70, "007")])
    assert read(write(tmp_path / "e.jsonl", numbers)).column("user_id") == [str(2**53 + 1), str(2**70), "007"]


def test_an_id_saved_as_a_float_is_the_whole_number(cells):
    assert cells("user_id", ["17850.0", "17850"]) == (["17850", "17850"], {})
    assert cells("user_id", [17850.0, math.nan, 1e15], typed=True) == (["17850", None, str(10**15)], {})


def test_an_id_that_has_lost_digits_is_rejected(cells):
    rejected = {"user_id was rounded as a number, so export it as text": 1}

    for text in ("9.0072E+15", "9,0072E+15", "1.2345678E18", "12345678901234568000.0"):
        assert cells("user_id", [text]) == ([], rejected)
    assert cells("user_id", [float(2**53 + 1)], typed=True) == ([], rejected)


def test_placeholders_are_missing_values(cells):
    words = ["NULL", "null", "\\N", "None", "nan", "undefined", "(not set)", "", "guest", "NA"]

    assert cells("user_id", words, null_values="guest") == ([None] * 9 + ["NA"], {})
    assert cells("user_id", words, default_null_values=False)[0] == [word or None for word in words]
    assert cells("item_id", ["NULL"]) == ([], {"item_id is missing": 1})
    assert cells("clicked", ["\\N", "0"], null_values="0") == ([None, False], {})


@pytest.mark.parametrize("text", ['{"id": 7}', "{'id': 7}", "{7,8}", "[7 8]", "[a, b]"])
def test_a_list_or_an_object_is_no_id(cells, text):
    assert "user_id is a list or an object" in str(cells("user_id", [text])[1])


def test_a_cell_is_missing_whatever_spaces_surround_it(cells):
    values = [" NULL ", "  ", " a b "]
    assert cells("user_id", values, typed=True, null_values="NULL") == ([None, None, "a b"], {})


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-04-03T12:00:00Z",
            "2024-04-03T17:30+05:30",
            "2024-04-03 08:00:00 -0400",
            "2024-04-03 12:00:00 UTC",
        ),
        *("2024-04-03 14:00", "2024/04/03 14:00:00", "3 Apr 2024 14:00", "April 3, 2024 2:00 PM"),
        *("20240403140000", "202404031400", "20240403140000000", "20240403T120000Z", "2024.04.03 14:00"),
        *("2024-04-03 14:00:00 CEST", "2024-04-03 05:00 PDT", "Wed, 03 Apr 2024 12:00:00 GMT"),
        *("2024-04-03 12:00:00 +0000 UTC", "2024-04-03T14:00+02:00[Europe/Paris]"),
        *("2024-04-03 2:00:00 PM", "2024-04-03 13:00:00 Europe/London", "2024-04-03 21:00:00.000 JST"),
        *(
            "1712145600",
            "1712145600.0",
            "1712145600000",
            "1712145600000000",
            "1712145600000000000",
            "1.7121456e9",
        ),
    ],
)
def test_times(cells, text):
    assert cells("timestamp", [text], time_zone="Europe/Warsaw") == ([NOON], {})


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        ("13:00 BST", "Europe/London"),
        ("13:00 IST", "Europe/Dublin"),
        ("17:30 IST", "Asia/Kolkata"),
        ("20:00 CST", "Asia/Shanghai"),
    ],
)
@pytest.mark.parametrize("pattern", [None, "%Y-%m-%d %H:%M %Z"])
def test_an_abbreviation_with_several_meanings_is_the_configs_zone(cells, text, zone, pattern):
    assert cells("timestamp", [f"2024-04-03 {text}"], time_zone=zone, time_format=pattern) == ([NOON], {})
    assert "set data.time_zone" in str(cells("timestamp", [f"2024-04-03 {text}"], time_format=pattern)[1])


def test_a_time_that_has_lost_digits_is_rejected(cells, tmp_path):
    rejected = {"timestamp was rounded as a number, so export it as text": 1}
    table = pa.Table.from_pylist([event(0, "click", "u", "i")])
    pq.write_table(
        table.set_column(0, "timestamp", pa.array([1712145600.0], pa.float32())), tmp_path / "f.pq"
    )

    assert cells("timestamp", ["1.71215E+12"]) == read(str(tmp_path / "f.pq")) == ([], rejected)
    assert cells("timestamp", [1712145600e9], typed=True) == ([NOON], {})


def test_sparks_times_are_instants(tmp_path):
    table = pa.Table.from_pylist([event(0, "click", "u", "i") | {"timestamp": NOON}])
    pq.write_table(table, tmp_path / "e.parquet", use_deprecated_int96_timestamps=True)

    assert read(str(tmp_path / "e.parquet"), time_zone="Asia/Tokyo").column("timestamp") == [NOON]


def test_an_amount_may_name_its_currency(cells):
    texts = ["11.50 USD", "EUR 11,50", "11,50 zł", "R$ 11,50", "11.50€"]

    assert cells("value", texts) == ([11.5] * 5, {})


def test_typed_times_without_an_offset_are_in_the_configs_zone(cells):
    local = NOON.replace(hour=14, tzinfo=None)

    assert cells("timestamp", [local], typed=True, time_zone="Europe/Warsaw") == ([NOON], {})


def test_times_a_microsecond_apart_stay_apart(cells):
    times, _ = cells("timestamp", ["1712145600.000001", "1712145600000.002", "2024-04-03T12:00:00.000003Z"])

    assert times == [NOON.replace(microsecond=n) for n in (1, 2, 3)]


def test_an_ambiguous_date_stops_until_something_settles_it(cells):
    with pytest.raises(
        InputError, match=r"e\.csv, row 1: timestamp is '03/04/2024 12:00'.*data\.time_format"
    ):
        cells("timestamp", ["03/04/2024 12:00"])
    with pytest.raises(InputError, match=r"data\.time_format"):
        cells("timestamp", ["03/04/2024", "25/04/2024", "04/25/2024"])

    assert cells("timestamp", ["03/04/2024 12:00"], time_format="%d/%m/%Y %H:%M")[0] == [NOON]
    assert cells("timestamp", ["03.04.2024 12:00", "25.04.2024 12:00"])[0] == [NOON, NOON.replace(day=25)]
    assert cells("timestamp", ["4/3/24 12:00 PM", "4/25/24 12:00 PM"])[0] == [NOON, NOON.replace(day=25)]


def test_impossible_times_are_rejected(cells):
    values = ["soon", "240403120000", "45385.5", "2024-02-30", "1e25", "2999-01-01", "1899-12-30", None]

    assert cells("timestamp", values) == (
        [],
        {
            "timestamp is not a time (data.time_format says how to read it)": 4,
            "timestamp may be a spreadsheet's count of days (if so, set data.time_format to spreadsheet)": 1,
            "timestamp is in the future (if it is misread, set data.time_format)": 1,
            "timestamp is before 1970": 1,
            "timestamp is missing": 1,
        },
    )
    assert cells("timestamp", [60], time_format="seconds")[0] == [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)]
    assert cells("timestamp", ["45385.5833333333"], time_format="spreadsheet", time_zone="Europe/Warsaw")[
        0
    ] == [NOON]
    with pytest.raises(InputError, match="%Q"):
        cells("timestamp", ["2024"], time_format="%Q")


def test_an_ambiguous_number_stops_until_something_settles_it(cells):
    with pytest.raises(InputError, match=r"row 2: value is '1,234'.*data\.decimal"):
        cells("value", ["5", "1,234"])

    assert cells("value", ["1,234"], decimal=",")[0] == [1.234]
    assert cells("value", ["1,234", "$9.99"])[0] == [1234, 9.99]
    assert cells("value", ["1.234", "9,99", "1\u00a0000,5"])[0] == [1234, 9.99, 1000.5]
    assert cells("value", [1.234], typed=True)[0] == [1.234]


def test_no_amount_can_poison_a_sum(cells):
    assert cells("value", [math.nan, math.inf, -1.0, 0.0], typed=True) == (
        [None, 0.0],
        {"value is negative or infinite": 2},
    )
    assert cells("value", ["NaN", "N/A", "inf", "#DIV/0!", "−3", "1e999"]) == (
        [None, None],
        {"value is not a number": 2, "value is negative or infinite": 2},
    )


def test_event_names_are_mapped_ignored_or_rejected(cells):
    kinds, rejected = cells(
        "event",
        [" PV", "1.0", "Purchase", "fav", "rate"],
        event_names={"click": "pv", "cart": 1, "ignore": ["Fav"]},
    )

    assert kinds == ["click", "cart", "purchase"]
    assert list(rejected.values()) == [1]


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), max_size=12), min_size=1, max_size=6
    ),
    st.sampled_from(["e.csv", "e.jsonl"]),
)
def test_any_text_survives_as_an_id(tmp_path_factory, texts, name):
    ids = [f"<{text}>" for text in texts]
    rows = [event(0, "click", user, "i") for user in ids]
    path = write(
        tmp_path_factory.mktemp("ids") / name, as_csv(rows) if name == "e.csv" else as_json_lines(rows)
    )

    assert read(path).column("user_id") == ids


CELL = st.text("0123456789.,-+:/ eTZa", max_size=22) | st.floats().map(repr) | st.integers().map(str)


@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=20))
def test_every_row_is_either_sound_or_counted(tmp_path_factory, cells):
    rows = [
        event(0, "click", "u", "i") | {name: value}
        for row in cells
        for name, value in zip(("timestamp", "value", "position"), row, strict=True)
    ]
    try:
        found = read(write(tmp_path_factory.mktemp("cells") / "e.csv", as_csv(rows)))
    except InputError as error:
        assert "can be read in two ways" in str(error)
        return

    assert len(found.rows) + sum(found.rejected.values()) == len(rows)
    assert all(value is None or 0 <= value < math.inf for value in found.column("value"))
    assert all(time.year >= 1970 for time in found.column("timestamp"))

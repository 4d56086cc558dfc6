"""Which of a file's fields becomes each of our columns."""

import json

import pytest

from afterclick.errors import InputError
from tests.support.files import as_csv, as_json_lines, browsing, event, prepare, read, read_and_count, write

WRITERS = {
    "e.jsonl": as_json_lines,
    "e.parquet": list,
    "e.csv": lambda rows: as_csv(rows, lambda v: json.dumps(v) if isinstance(v, dict | list) else v),
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    return lambda rows: write(tmp_path / request.param, WRITERS[request.param](rows))


def test_columns_are_mapped_and_a_missing_one_is_explained(tmp_path):
    path = write(tmp_path / "e.csv", "When,CustomerID,item_id,note\n2024-03-01,7,a,\n")
    columns = {"timestamp": "when", "user_id": "CustomerID"}

    found, account = read_and_count(path, columns=columns, event="cart")

    assert found.rows[0].items() >= {"event": "cart", "user_id": "7"}.items()
    assert account.unused_columns == ["note"]
    with pytest.raises(InputError, match=r"e\.csv has no column 'event'.*When, CustomerID.*data\.event\."):
        read(path, columns=columns)
    with pytest.raises(InputError, match=r"no column 'Customer'.*\{trigger_id: CustomerID\}"):
        read(path, columns=columns | {"trigger_id": "Customer"}, event="cart")


@pytest.mark.parametrize("name", ["visiter", ["visiter", "user_id"]])
def test_a_misspelt_mapping_never_falls_back_to_another_column(saved, name):
    path = saved([event(0, "click", "login", "i", visitor="v")])

    for source, data in (
        (path, {"columns": {"user_id": name}}),
        ({"path": path, "columns": {"user_id": name}}, {}),
    ):
        with pytest.raises(InputError, match=r"no column 'visiter'.*\{user_id: visitor\}"):
            read(source, **data)


def test_our_name_stands_in_for_a_mapped_one_unless_some_file_has_both(tmp_path):
    row = {"timestamp": "2024-03-01", "event": "click", "item_id": "i"}
    write(tmp_path / "1.csv", as_csv([row | {"user_id": "a"}]))
    write(tmp_path / "2.csv", as_csv([row | {"visitor": "b"}]))

    assert read(str(tmp_path), columns={"user_id": "visitor"}).column("user_id") == ["a", "b"]
    write(tmp_path / "2.csv", as_csv([row | {"visitor": "b", "user_id": "login"}]))
    with pytest.raises(InputError, match=r"1\.csv has no column 'visitor'"):
        read(str(tmp_path), columns={"user_id": "visitor"})


def test_a_shared_mapping_may_be_meant_for_the_catalogue_alone(tmp_path):
    items = write(tmp_path / "i.csv", "SKU,price\ni1,5\n")

    prepared = prepare(tmp_path, browsing(), data={"items": items, "columns": {"item_id": "SKU"}})

    assert prepared.validation.catalogue["with_price"] == 1
    with pytest.raises(InputError, match="no column 'SKV'"):
        prepare(tmp_path, browsing(), data={"items": items, "columns": {"item_id": "SKV"}})


def test_a_column_is_mapped_to_nothing_to_several_or_to_one_that_may_be_absent(saved):
    path = saved(
        [event(0, "click", "(not set)", "i", "r", device="d"), event(1, "click", "u", "i", "r", device="e")]
    )

    found = read(path, columns={"request_id": None, "user_id": ["user_id", "device"], "scenario": "page?"})

    assert (found.column("request_id"), found.column("user_id")) == ([None, None], ["d", "u"])


def test_two_spellings_of_one_key_are_one_column_unless_they_differ(saved):
    rows = [event(0, "click", "a", "i"), event(1, "click", None, "i", userId="b")]

    assert read(saved(rows)).column("user_id") == ["a", "b"]
    rows.append(event(2, "click", "c", "i", userId="d"))
    with pytest.raises(InputError, match="'user_id' and 'userId', which differ"):
        read(saved(rows))
    assert read(saved(rows), columns={"user_id": "userId"}).column("user_id") == [None, "b", "d"]


def test_a_nested_field_is_named_with_dots_and_an_object_is_no_id(saved):
    rows = [
        {
            "timestamp": "2024-03-01",
            "event": "cart",
            "user_id": {"$oid": "65f0"},
            "more": {"productId": "007", "paid": 1.234},
        }
    ]
    columns = {"item_id": "more.product_id", "value": "more.paid"}

    with pytest.raises(InputError, match=r"\{item_id: more\.productId\}"):
        read(saved(rows))
    assert "is a list or an object" in str(read(saved(rows), columns=columns).rejected)
    [row] = read(saved(rows), columns=columns | {"user_id": "user_id.$oid"}).rows
    assert (row["user_id"], row["item_id"], row["value"]) == ("65f0", "007", 1.234)


def test_a_list_of_keys_and_values_is_read_by_key(saved):
    parameters = [
        {"key": "page", "value": {"text": "home", "number": None}},
        {"key": "list", "value": {"text": None, "number": 7}},
    ]

    found = read(
        saved([event(0, "click", "u", "i", params=parameters)]), columns={"request_id": "params.list"}
    )

    assert found.column("request_id") == ["7"]


def test_each_listed_item_is_an_event_and_what_was_paid_for_all_is_split(saved):
    lines = [{"sku": "a", "paid": 1.5}, {"sku": None, "paid": 9.0}, {"sku": "a", "paid": None}]
    rows = [
        event(0, "purchase", "u", None, lines=lines, total=30.0, event_id="e"),
        event(1, "purchase", "u", None, lines=[{"sku": "b", "paid": 2.0}], total=2.5, event_id="f"),
        event(2, "purchase", "u", None, lines=[], total=1.0, event_id="g"),
    ]

    def events(value):
        found, account = read_and_count(saved(rows), columns={"item_id": "lines.sku", "value": value})
        assert (account.rows, account.from_lists, found.rejected) == (3, 2, {"item_id is missing": 2})
        return sorted((row["event_id"], row["item_id"], row["value"]) for row in found.rows)

    assert events("lines.paid") == [("e", "a", 1.5), ("e#3", "a", None), ("f", "b", 2)]
    assert events("total") == [("e", "a", 10), ("e#3", "a", 10), ("f", "b", 2.5)]


def test_lists_of_plain_ids_and_positions_go_together(saved):
    found = read(saved([event(0, "impression", "u", ["a", "b"], position=[4, 5])]))

    assert (found.column("item_id"), found.column("position")) == (["a", "b"], [4, 5])


def test_ids_that_are_joined_in_a_cell_stop_until_the_config_says_what_they_are(tmp_path):
    cells = ["a", "b", "c", "a|b", "b|c", "c | a|", "['a', 'b']"]
    path = write(tmp_path / "e.csv", as_csv([event(0, "impression", "u", cell) for cell in cells]))

    with pytest.raises(InputError, match=r'Set data\.list_separator to "\|"'):
        read(path)
    assert "".join(read(path, list_separator="|").column("item_id")) == "abcabbccaab"
    assert read(path, list_separator="").column("item_id")[3] == "a|b"

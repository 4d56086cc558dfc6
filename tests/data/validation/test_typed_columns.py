import pytest

from afterclick.data.validation.result import InvalidLogError
from tests.support.files import as_csv, browsing, event, prepare, write

TYPES = {"rating": "number", "tags": "list", "photo": "vector"}
ITEMS = [{"item_id": f"i{n}", "rating": "4,5", "tags": "red, sale", "photo": "0,5;1"} for n in range(40)]


def prepared(folder, items, rows=None, **features):
    data = {"items": write(folder / "items.csv", as_csv(items)), "decimal": ","}
    return prepare(folder, rows or browsing(), data=data, features={"item_columns": TYPES, **features})


def test_a_few_unusable_cells_are_a_warning_that_names_them(tmp_path):
    odd = {"item_id": "odd", "rating": "4 stars", "tags": "NULL", "photo": "[1, 2, 3]"}

    result = prepared(tmp_path, [*ITEMS, odd])

    warnings = {name: advice for name, advice in result.warnings().items() if name.startswith("Cells of")}
    assert len(warnings) == 2
    assert "One is '4 stars'" in warnings["Cells of rating in the items that are no usable number"]
    assert (
        "Most have 2 numbers, but some have 3"
        in warnings["Cells of photo in the items that are no usable vector"]
    )
    first, *_, last = result.log.items().select(list(TYPES)).to_pylist()
    assert first == {"rating": 4.5, "tags": ["red", "sale"], "photo": [0.5, 1]}
    assert last == {"rating": None, "tags": None, "photo": [1, 2, 3]}


def test_many_of_them_fail_and_so_do_vectors_of_one_name_and_two_lengths(tmp_path):
    items = [item | {"rating": "good"} for item in ITEMS]
    rows = [row | {"photo": [1.0, 2.0, 3.0]} for row in browsing()]

    with pytest.raises(InvalidLogError) as raised:
        prepared(tmp_path, items, rows, context_columns={"photo": "vector"})

    assert "One is 'good'" in str(raised.value)
    assert "photo has 2 numbers in the items and 3 numbers in the events" in str(raised.value)


def test_the_context_is_read_as_a_request_would_send_it_and_the_servers_own_stops_no_run(tmp_path):
    context = {"rating": "-1,5", "tags": "N/A", "photo": "[1, 2]"}
    rows = [row | context for row in browsing()]
    rows.append(event(5000, "impression", "u1", '["i1", "i2"]', "listed", **context))
    server = [event(6000 + n, "impression", "u1", "i1", f"s{n}", rating="many") for n in range(20)]

    result = prepare(
        tmp_path, rows, server=server, data={"decimal": ","}, features={"context_columns": TYPES}
    )

    listed = [[row[name] for name in TYPES] for row in result.of("impression", request_id="listed")]
    assert listed == [["-1.5", None, "[1, 2]"]] * 2

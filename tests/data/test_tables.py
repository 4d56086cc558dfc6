import pytest

from afterclick.data.tables import read_catalogue
from afterclick.errors import InputError
from tests.support.files import as_csv, browsing, event, prepare, read, write


def test_columns_are_mapped_and_a_missing_one_is_explained(tmp_path):
    path = write(tmp_path / "e.csv", "When,CustomerID,item_id\n2024-03-01,7,a\n")
    columns = {"timestamp": "when", "user_id": "CustomerID"}

    assert (
        read(path, columns=columns, event="cart").rows[0].items() >= {"event": "cart", "user_id": "7"}.items()
    )
    with pytest.raises(InputError, match=r"e\.csv has no column 'event'.*When, CustomerID.*data\.event\."):
        read(path, columns=columns)
    with pytest.raises(InputError, match=r"no column 'Customer'.*\{trigger_id: CustomerID\}"):
        read(path, columns=columns | {"trigger_id": "Customer"}, event="cart")


def test_tables_meet_whatever_type_their_ids_were_saved_as(tmp_path):
    rows = [
        row | {"item_id": float(row["item_id"][1:]), "trigger_id": "new", "Source": "app"}
        for row in browsing()
    ]
    items = as_csv(
        [{"item_id": n, "Category": f"{n % 2}.0", "price": "9,5", "hue": "red"} for n in range(11)]
    )
    data = {
        "items": write(tmp_path / "i.csv", items),
        "users": write(tmp_path / "u.csv", "user_id,age\nu1,30\n"),
    }
    features = {"item_columns": ["hue"], "user_columns": ["age"], "context_columns": ["source", "scenario"]}

    prepared = prepare(tmp_path, rows, data=data, features=features)

    catalogue = {row.pop("item_id"): row for row in prepared.log.items().to_pylist()}
    assert catalogue["3"] == {"category": "1", "brand": None, "price": 9.5, "available": True, "hue": "red"}
    assert catalogue["11"] == catalogue["new"] == dict.fromkeys(catalogue["3"])
    assert prepared.log.users().to_pylist() == [{"user_id": "u1", "age": "30"}]
    assert {row["source"] for row in prepared.rows} == {"app"}


def test_a_catalogue_inside_the_log_takes_each_items_commonest_row(tmp_path):
    rows = [row | {"Dept": "shoes"} for row in browsing()] + [event(1, "cart", "u1", "i1", Dept="hats")]

    items = prepare(tmp_path, rows, data={"columns": {"category": "Dept"}}).log.items()

    assert items["category"].to_pylist() == ["shoes"] * 12


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"context_columns": ["device"]}, "no column 'device'"),
        ({"context_columns": ["position"]}, "cannot hold 'position'"),
        ({"user_columns": ["age"]}, r"set data\.users"),
        ({"attribute": "brand"}, "no column 'brand'"),
    ],
)
def test_a_feature_needs_its_column(tmp_path, features, message):
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, browsing(), features=features)


def test_a_catalogue_update_has_only_the_columns_of_its_file(tmp_path):
    path = write(tmp_path / "i.csv", "Item ID;Available\n007;out of stock\nb;\nb;\n")

    assert read_catalogue(path).to_pydict() == {"item_id": ["007", "b"], "available": [False, None]}


@pytest.mark.parametrize(
    ("body", "message"),
    [("a,-1\n", "row 1, column price: '-1'"), ("a,1\na,2\n", "differing rows"), ("", "no rows")],
)
def test_a_catalogue_update_is_refused_whole(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        read_catalogue(write(tmp_path / "i.csv", "item_id,price\n" + body))

import pytest

from afterclick.data.catalogue_changes import read_changes
from afterclick.errors import InputError
from afterclick.features.item_tables import column_types
from tests.support.files import START, as_csv, browsing, event, prepare, write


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

    assert read_changes(path)[0].to_pydict() == {"item_id": ["007", "b"], "available": [False, None]}


@pytest.mark.parametrize(
    ("body", "message"),
    [("a,-1\n", "row 1, column price: '-1'"), ("a,1\na,2\n", "differing rows"), ("", "no rows")],
)
def test_a_catalogue_update_is_refused_whole(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        read_changes(write(tmp_path / "i.csv", "item_id,price\n" + body))


def catalogue(folder, text, **table):
    prepared = prepare(folder, browsing(), data={"items": {"path": write(folder / "i.csv", text), **table}})
    return {row.pop("item_id"): row for row in prepared.log.items().to_pylist()}, prepared.validation


def test_every_column_of_a_catalogue_is_kept_and_those_that_nothing_uses_are_listed(tmp_path):
    text = "_id,item_id,Title,Ships to,link,timestamp\n1,i1,Mug,PL,https://shop.example/mug,2024-03-01\n"

    items, validation = catalogue(tmp_path, text)

    assert items["i1"] == {
        "category": None,
        "brand": None,
        "price": None,
        "available": True,
        "title": "Mug",
        "url": "https://shop.example/mug",
        "timestamp": START,
        "Ships to": "PL",
    }
    account = validation.tables["items"]
    assert (account.other_columns, account.unused_columns) == (["Ships to"], ["_id"])


def test_a_json_string_and_an_embedded_column_stay_text(tmp_path):
    text = '{"item_id": "i1", "rating": 4.50, "size": 1.50, "model": "12", "tags": ["a"], "eco": true}'
    data = {"items": write(tmp_path / "i.jsonl", text)}

    items = prepare(tmp_path, browsing(), data=data, features={"item_columns": ["size"]}).log.items()

    expected = {"item_id": "i1", "rating": 4.5, "size": "1.5", "model": "12", "tags": ["a"], "eco": True}
    assert items.select(list(expected)).to_pylist()[1] == expected
    assert column_types(items)["tags"] == "list of text"


def test_rows_of_one_item_fill_each_others_blanks_in_any_order(tmp_path):
    rows = ["i1,Mug,kitchen,5,no,b.jpg", "i1,,,6,yes,", "i1,,,6,yes,", "i1,,,,,a.jpg", "i1,,,,,a.jpg"]

    for lines in (rows, rows[::-1]):
        items, _ = catalogue(
            tmp_path, "\n".join(["item_id,title,category,price,available,image_url", *lines])
        )
        assert list(items["i1"].values()) == ["kitchen", None, 6, True, "Mug", "a.jpg"]


def test_the_newest_row_of_an_item_holds(tmp_path):
    text = (
        "item_id,timestamp,price,available,brand\n"
        + 2 * "i1,2024-01-01,5,yes,Acme\n"
        + "i1,2024-02-01,7,no,\n"
    )

    item = catalogue(tmp_path, text)[0]["i1"]

    assert (item["price"], item["available"], item["brand"]) == (7, False, "Acme")


def test_the_usual_words_and_counts_for_stock_are_read(tmp_path):
    yes = ["In Stock", "instock", "preorder", "onbackorder", "https://schema.org/InStock", "12", "TRUE"]
    no = ["out_of_stock", "Sold out", "discontinued", "0", "0.0", "-2", "archived"]
    text = as_csv([{"item_id": f"{n:02}", "availability": word} for n, word in enumerate(yes + no)])

    assert (
        read_changes(write(tmp_path / "i.csv", text))[0]["available"].to_pylist() == [True] * 7 + [False] * 7
    )


def test_a_row_of_totals_is_no_item(tmp_path):
    changes, account = read_changes(
        write(tmp_path / "i.csv", "item_id,title,price\nsum,Sum\u00a0it,5\nTotal,,5\n")
    )

    assert (changes["title"].to_pylist(), account.ignored) == (["Sum it"], {"rows of totals": 1})

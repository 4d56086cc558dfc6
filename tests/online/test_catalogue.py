import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from typer.testing import CliRunner

from afterclick.cli.online import app
from afterclick.data.schema import ITEMS
from afterclick.errors import InputError
from afterclick.online.catalogue import next_base, rebased, update_catalogue
from afterclick.online.materialize import materialize


def live_items(replica):
    replica.snapshots.poll([])
    catalogue = replica.snapshots.catalogue
    return {item["item_id"]: item for item in catalogue.table.select(list(catalogue.types)).to_pylist()}


@pytest.fixture
def changes(tmp_path):
    path = tmp_path / "changes.csv"
    path.write_text("item_id,price,available\ni1,9.5,\ni2,,false\n007,3,true\n")
    return path


def test_an_update_changes_only_what_it_gives_and_outlives_a_retrain(replica, online_dataset, changes):
    expected = live_items(replica)
    expected["i1"]["price"], expected["i2"]["available"] = 9.5, False
    expected["007"] = dict.fromkeys(expected["i1"]) | {"item_id": "007", "price": 3, "available": True}
    assert update_catalogue(replica.settings, changes)[:3] == (1, 2, 61)
    assert live_items(replica) == expected
    assert update_catalogue(replica.settings, changes)[:2] == (0, 0)
    materialize(online_dataset, replica.settings)
    assert live_items(replica) == expected


def test_the_command_works_before_any_run(local_settings, changes):
    result = CliRunner().invoke(
        app, ["catalogue", "update", str(changes), "--home", local_settings.home, "--json"]
    )
    assert (
        json.loads(result.stdout).items() >= {"added": 3, "changed": 0, "items": 3, "unavailable": 1}.items()
    )


def update(settings, path, *options):
    arguments = ["catalogue", "update", str(path), "--home", settings.home, *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_a_feed_withdraws_items_and_brings_new_columns(local_replica, changes):
    changes.write_text("id;availability;title;Ships to;_rev\ni1;out of stock;Café;PL;7\n", encoding="cp1252")
    options = ["--set", "data.items.columns.item_id=id", "--set", "data.encoding=cp1252"]

    output = update(local_replica.settings, changes, *options)

    assert "Changed: 1." in output
    assert "Kept, but not used: Ships to\nNot used: _rev" in output
    assert (
        live_items(local_replica)["i1"].items()
        >= {"available": False, "title": "Café", "Ships to": "PL"}.items()
    )
    changes.write_text("item_id,ships_to\ni1,DE\n")
    assert "Changed: 1." in update(local_replica.settings, changes)
    assert live_items(local_replica)["i1"]["Ships to"] == "DE"


def test_a_file_is_read_as_a_config_reads_its_catalogue(local_settings, changes, tmp_path):
    changes.write_text("SKU,Cost\na,1.234\n")
    config = tmp_path / "c.yaml"
    config.write_text(
        "data: {events: e.csv, decimal: '.', items: {path: i.csv, columns: {item_id: SKU, price: Cost}}}"
    )

    assert "price from Cost" in update(local_settings, changes, "--config", str(config))
    changes.write_text("item_id,price\na,2\n")
    config.write_text("data: {events: e.csv, items: i.csv, columns: {item_id: OnlyInTheLog}}")
    assert "Changed: 1." in update(local_settings, changes, "--config", str(config))
    with pytest.raises(InputError, match="no column 'SKU'"):
        update(local_settings, changes, "--set", "data.columns.item_id=SKU")


@pytest.mark.parametrize("text", ["item_id,availabilty\ni1,no\n", "item_id\ni1\n"])
def test_an_update_that_matches_no_column_fails(local_replica, changes, text):
    changes.write_text(text)
    with pytest.raises(InputError, match="would change nothing"):
        update_catalogue(local_replica.settings, changes)


def test_a_bad_file_changes_nothing(local_replica, changes):
    before = live_items(local_replica)
    changes.write_text("item_id,price\ni1,1\ni2,cheap\n")
    with pytest.raises(InputError, match="cheap"):
        update_catalogue(local_replica.settings, changes)
    assert live_items(local_replica) == before


def items(**prices):
    """A negative price stands for an unavailable item."""
    rows = [
        {"item_id": name, "price": price, "available": (price or 0) >= 0} for name, price in prices.items()
    ]
    return pa.Table.from_pylist(rows, ITEMS)


def test_a_new_items_file_wins_only_where_it_changed():
    old = items(updated=1, both=1, dropped=1, sold_out=1, blanked=1)
    live = items(updated=2, both=2, dropped=1, sold_out=-1, blanked=1, added=2)
    new = items(updated=1, both=3, blanked=None, fresh=3)
    assert rebased(live, old, new) == items(updated=2, both=3, sold_out=-1, blanked=1, added=2, fresh=3)


def test_columns_that_only_an_older_model_reads_stay():
    old = items(a=1).append_column("colour", [["red"]])
    merged = rebased(old, old, items(a=1).append_column("size", [["XL"]]))
    assert merged.select(["colour", "size"]).to_pylist() == [{"colour": "red", "size": "XL"}]


@pytest.mark.parametrize("old", [items(), items(other=1)])
def test_a_withdrawn_item_stays_so_when_a_data_set_first_has_it(old):
    assert rebased(items(a=-1), old, items(a=1))["available"].to_pylist() == [False]


@pytest.mark.parametrize("meanwhile", [items(), pa.Table.from_pylist([{"item_id": "a"}], ITEMS)])
def test_an_item_that_the_file_withdrew_returns_only_when_the_file_offers_it_again(meanwhile):
    live = base = items(a=-1)
    for new, available in ((meanwhile, False), (meanwhile, False), (items(a=1), True)):
        live, base = rebased(live, base, new), next_base(base, new)
        assert live["available"].to_pylist() == [available]


def test_a_rows_time_is_kept_as_an_instant_whatever_zone_each_file_was_in(local_replica, changes):
    for zone, hour in (("Asia/Tokyo", 0), ("UTC", 9)):
        changes.write_text("item_id,timestamp\ni1,2024-03-01 09:00\n")
        update(local_replica.settings, changes, "--set", f"data.time_zone={zone}")
        local_replica.snapshots.poll([])
        catalogue = local_replica.snapshots.catalogue
        assert catalogue.values("timestamp", catalogue.rows(["i1"])) == [
            datetime(2024, 3, 1, hour, tzinfo=UTC)
        ]


def test_a_column_keeps_its_type_through_updates_and_a_retrain(local_replica, online_dataset, changes):
    changes.write_text('item_id,title,rating,tags,photo\ni1,Mug,4.5,a|b,"[1, 0.5]"\n')
    update_catalogue(local_replica.settings, changes)
    changes.write_text('item_id,rating,tags,photo\ni2,04,c,2|3\ni1,4.5,a|b,"[1, 0.5]"\n')
    assert update_catalogue(local_replica.settings, changes).changed == 1
    materialize(online_dataset, local_replica.settings)
    assert live_items(local_replica)["i2"].items() >= {"rating": 4, "tags": ["c"], "photo": [2, 3]}.items()
    changes.write_text("item_id,rating\ni1,good\n")
    with pytest.raises(InputError, match=r"rating: .* number, but item 'i1' has 'good'"):
        update_catalogue(local_replica.settings, changes)


def test_only_an_item_that_joins_a_live_catalogue_is_new(local_replica, online_dataset, changes):
    update_catalogue(local_replica.settings, changes)
    materialize(online_dataset, local_replica.settings)
    local_replica.snapshots.poll([])
    catalogue = local_replica.snapshots.catalogue
    assert catalogue.ids(catalogue.added_at.nonzero()[0]) == ["007"]


def test_a_new_items_file_decides_a_columns_type():
    old = items(a=1, b=1).append_column("size", [["4.50", "5"]])
    live = items(a=1, b=1).append_column("size", [["4.50", "6"]])
    assert rebased(live, old, items(a=1, b=1).append_column("size", [[4.5, 5]]))["size"].to_pylist() == [
        4.5,
        6,
    ]


def test_an_empty_cell_takes_its_groups_value_only_for_a_new_item(local_replica, changes):
    changes.write_text("item_id,group_id,title\nS,shirt,Shirt S\nM,shirt,Shirt M\n")
    update_catalogue(local_replica.settings, changes)
    changes.write_text(
        "item_id,group_id,title,available,price\nS,shirt,Shirt,false,\nM,shirt,,,9\nL,shirt,,true,9\n"
        "a,mug,,false,\ni1,mug,,,\n"
    )

    update_catalogue(local_replica.settings, changes)

    found = live_items(local_replica)
    assert [found[size]["title"] for size in "SML"] == ["Shirt", "Shirt M", "Shirt"]
    assert found["i1"]["available"] is not False


def test_a_new_column_whose_cells_fit_no_one_type_is_named(local_settings, changes):
    changes.write_text('item_id,price,tags\na,1,x|y\nb,1,"{""x"": 1}"\n')
    with pytest.raises(InputError, match="tags: its type in the catalogue is list of text, but item 'b'"):
        update_catalogue(local_settings, changes)

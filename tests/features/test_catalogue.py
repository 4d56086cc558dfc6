import random

import numpy as np
import pyarrow as pa

from afterclick.data.schema import ITEMS
from afterclick.features.catalogue import Catalogue
from afterclick.features.item_tables import patched
from afterclick.features.keys import keys_of

IDS = [f"i{number}" for number in range(30)]


def test_a_catalogue_that_takes_over_from_an_earlier_one_equals_a_fresh_one():
    chance, rows, catalogue = random.Random(0), {}, Catalogue(ITEMS.empty_table())
    for _ in range(40):
        changes = {
            item_id: dict.fromkeys(ITEMS.names)
            | {
                "item_id": item_id,
                "category": chance.choice(["a", "b", None]),
                "price": chance.choice([1, 2]),
            }
            for item_id in chance.sample(IDS, 2)
        }
        rows |= changes
        items = patched(catalogue.table, pa.Table.from_pylist([*changes.values()], ITEMS))
        assert items.to_pylist() == [*rows.values()]
        catalogue, fresh = Catalogue(items, earlier=catalogue), Catalogue(items)
        np.testing.assert_equal(*(each.describe(keys_of(IDS), "category") for each in (catalogue, fresh)))
        assert catalogue.only("category").table == fresh.only("category").table


def test_a_part_outlives_only_the_updates_that_leave_it_alone():
    first = Catalogue(pa.Table.from_pylist([{"item_id": "a", "category": "mugs", "price": 1}], ITEMS))
    parts = {column: first.only(column) for column in ("category", "price", "title")}

    def kept(**row):
        rows = pa.Table.from_pylist([row])
        updated = Catalogue(patched(first.table, rows), earlier=first)
        return [column for column, part in parts.items() if updated.only(column) is part]

    assert kept(item_id="a", category="mugs", price=2.0) == ["category", "title"]
    assert kept(item_id="a", category="mugs", price=1.0, title="Mug") == ["category", "price"]
    assert kept(item_id="b") == []

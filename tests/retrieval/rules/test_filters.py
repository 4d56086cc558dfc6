import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.errors import InputError
from afterclick.features.catalogue import UNKNOWN_ROW, Catalogue
from afterclick.retrieval.rules.filters import passing

CHOICES = {
    "brand": ["acme", "Acme", "zed", "é"],
    "price": [0.0, 9.99, 10.0, 50.0],
    "organic": [True, False],
    "ships_to": ["PL", "DE", "NO"],
    "sizes": [38.0, 39.5, 41.0],
}
chance = random.Random(0)


def cell(column):
    values = CHOICES[column]
    filled = (
        chance.sample(values, chance.randrange(3)) if column.endswith(("s", "to")) else chance.choice(values)
    )
    return None if chance.random() < 0.2 else filled


ITEMS = [
    {"item_id": str(n), "category": str(n % 3), "available": [True, None, False][n % 3], "photo": [0.5] * 64}
    | {column: cell(column) for column in CHOICES}
    for n in range(80)
]
CATALOGUE = Catalogue(pa.Table.from_pylist(ITEMS))


def ids(conditions):
    return set(CATALOGUE.ids(np.flatnonzero(passing(conditions, CATALOGUE, "filter")))) - {""}


def passes(item, conditions):
    def meets(name, wanted):
        if name == "not":
            return not passes(item, wanted)
        if name in ("any", "all"):
            return {"any": any, "all": all}[name](passes(item, part) for part in wanted)
        own = item[name] if isinstance(item[name], list) else [] if item[name] is None else [item[name]]
        if isinstance(wanted, dict):
            return any(wanted.get("min", -99) <= value <= wanted.get("max", 99) for value in own)
        return any(value in (wanted if isinstance(wanted, list) else [wanted]) for value in own)

    return all(meets(*condition) for condition in conditions.items())


def conditions_on(column):
    value = st.sampled_from(CHOICES[column])
    bounds = st.dictionaries(st.sampled_from(["min", "max"]), value, min_size=1)
    forms = value | st.lists(value, max_size=3) | (bounds if column in ("price", "sizes") else st.nothing())
    return st.tuples(st.just(column), forms)


simple = st.lists(st.one_of(*map(conditions_on, CHOICES)), max_size=2).map(dict)
filters = st.recursive(
    simple,
    lambda inner: st.builds(
        lambda own, nested: own | nested,
        simple,
        st.fixed_dictionaries({"not": inner})
        | st.dictionaries(st.sampled_from(["any", "all"]), st.lists(inner, min_size=1, max_size=2)),
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(filters)
def test_a_filter_passes_what_a_loop_over_the_items_does(conditions):
    assert ids(conditions) == {item["item_id"] for item in ITEMS if passes(item, conditions)}


def test_numeric_ids_may_come_as_numbers():
    assert ids({"item_id": [7, "8", 999], "category": 1}) == {"7"}


def test_an_item_is_available_unless_it_says_otherwise():
    assert ids({"available": True}) == ids({"category": ["0", "1"]})


def test_an_unknown_item_has_no_values():
    assert not passing({"brand": ["acme", ""]}, CATALOGUE, "")[UNKNOWN_ROW]
    assert passing({"not": {"brand": "acme"}}, CATALOGUE, "")[UNKNOWN_ROW]
    assert not ids({"brand": ""})


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"brnad": "acme"}, "filter: the catalogue has no column 'brnad'. Did you mean brand?"),
        ({"any": [{}, {"not": {"x": []}}]}, "filter.any[1].not: the catalogue has no column 'x'."),
        ({"price": "10"}, 'filter.price: the column\'s type is number, so it cannot be "10".'),
        ({"price": True}, "filter.price: the column's type is number, so it cannot be true."),
        ({"organic": 1}, "filter.organic: the column's type is boolean, so it cannot be 1."),
        ({"brand": ["acme", 5]}, "filter.brand: the column's type is text, so it cannot be 5."),
        ({"ships_to": False}, "so it cannot be false. Put text in quotes."),
        ({"brand": {"min": 1}}, "filter.brand: a range needs numbers"),
        ({"photo": 0.5}, "filter.photo: this column holds vectors"),
    ],
)
def test_a_wrong_column_or_type_is_named(conditions, message):
    with pytest.raises(InputError) as refusal:
        ids(conditions)
    assert message in str(refusal.value)

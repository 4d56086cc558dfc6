import numpy as np
import pytest

from afterclick.data.list_cells import numbers_in, tags_in

TAGS = ["red", "men's shoes"]


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ('["red", "men\'s shoes", null, ""]', TAGS),
        (str(TAGS), TAGS),
        (str(tuple(TAGS)), TAGS),
        (str(np.array(TAGS)), TAGS),
        (repr(np.array(TAGS, object)), TAGS),
        (str(list(np.array(TAGS))), TAGS),
        ('{red,"men\'s shoes",NULL}', TAGS),
        ("[red, men's shoes]", TAGS),
        ("red|men's shoes", TAGS),
        ("red; men's shoes;", TAGS),
        ("red, men's shoes", TAGS),
        ("Home, Garden|Toys", ["Home, Garden", "Toys"]),
        ("[new]|[sale]", ["[new]", "[sale]"]),
        ("[7, 13.0, true]", ["7", "13", "true"]),
        (str(np.array([7, 13])), ["7", "13"]),
        ("007", ["007"]),
        ("{}", []),
        ('{"colour": "red"}', None),
    ],
)
def test_tags_as_people_save_them(cell, tags):
    assert tags_in(cell) == tags


@pytest.mark.parametrize(
    "cell",
    [
        "[0.5, -1, 2e-3]",
        "[[0.5,-1,0.002]]",
        '["0.5", "-1", "0.002"]',
        "[ 5.e-01 -1.e+00\n  2.e-03]",
        "array([ 0.5  , -1.   ,  0.002], dtype=float32)",
        "tensor([ 0.5000, -1.0000,  0.0020])",
        str(list(np.array([0.5, -1, 0.002]))),
        "{0.5,-1,0.002}",
        "(0.5, -1, 0.002)",
        "0.5,-1,0.002",
        "0.5 -1 0.002",
        "0.5|-1|0.002",
        "0,5;-1;0,002",
        "0,5 -1 0,002",
    ],
)
def test_a_vector_as_people_save_it(cell):
    assert numbers_in(cell).tolist() == [0.5, -1, 0.002]


@pytest.mark.parametrize("cell", [str(np.arange(2000.0)), "[1, NaN]", "[1, null]", "[[1, 2], [3, 4]]", "red"])
def test_a_vector_that_is_cut_short_or_holds_other_things_is_not_read(cell):
    assert numbers_in(cell) is None

import pyarrow as pa
import pytest

from afterclick.data.column_types import ARROW_TYPES, as_type, infer_type


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("rating", ["4.50", "-1", "1e-05", None], [4.5, -1, 1e-5, None]),
        ("model", ["007", "12"], ["007", "12"]),
        ("model", ["1E5", "12"], ["1E5", "12"]),
        ("serial", ["12345678901234567890"], ["12345678901234567890"]),
        ("SellerID", ["12"], ["12"]),
        ("grid", ["12"], [12]),
        ("eco", ["TRUE", "no"], [True, False]),
        ("language", ["no"], ["no"]),
        ("ships_to", ["PL|DE", "PL"], [["PL", "DE"], ["PL"]]),
        ("subtitle", ["Mug | Acme", "[new] Cup"], ["Mug | Acme", "[new] Cup"]),
        ("tags", ['["caf\\u00e9", "a,b"]', "['x']", "[]"], [["café", "a,b"], ["x"], []]),
        ("photo", ["[0.1, -2e-03]", "[1 2]", "[]", None], [[0.1, -0.002], [1, 2], [], None]),
        ("store_ids", ["[1, 2]"], [["1", "2"]]),
        ("empty", [None], [None]),
    ],
)
def test_a_column_takes_the_type_that_all_its_cells_fit_and_survives_being_text(name, cells, values):
    text = pa.chunked_array([cells], pa.string())
    kind = infer_type(name, text)
    typed = as_type(text, kind)
    assert typed.to_pylist() == values
    assert as_type(as_type(typed, "text"), kind) == typed


def test_the_configs_decimal_mark_and_separator_are_used():
    text = pa.chunked_array([["4,5"]])
    assert infer_type("weight", text) == "text"
    assert as_type(text, infer_type("weight", text, decimal=","), decimal=",").to_pylist() == [4.5]
    assert as_type(text, infer_type("sizes", text, separator=","), separator=",").to_pylist() == [["4", "5"]]
    assert infer_type("path", pa.chunked_array([["a|b"]]), separator="") == "text"


@pytest.mark.parametrize("kind", ["number", "boolean", "list of numbers"])
def test_a_cell_that_does_not_fit_becomes_null(kind):
    assert as_type(pa.array(["1 kg", "inf", "1e999"]), kind) == pa.chunked_array(
        [[None] * 3], ARROW_TYPES[kind]
    )

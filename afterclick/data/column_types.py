"""The types of a shop's own columns. Files are read as text, and these turn it into values."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from afterclick.data.list_cells import numbers_in, tags_in

ColumnType = Literal["text", "number", "boolean", "list of text", "list of numbers"]

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "text": pa.string(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "list of text": pa.list_(pa.string()),
    "list of numbers": pa.list_(pa.float64()),
}
# By the type that `features` gives a column. A category's keys are hashes of its text.
STORED_AS: dict[str, ColumnType] = {
    "category": "text",
    "number": "number",
    "list": "list of text",
    "vector": "list of numbers",
}
LONGEST_VECTOR = 4096

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?"
# What no one writes as a code: it has no leading zero or plus, and a float keeps all its whole digits.
_QUANTITY = r"-?(?:(?:0|[1-9]\d{0,14})(?:\.\d+)?|\.\d+|\d\.\d+[eE][+-]?\d\d?|\d[eE][+-]\d\d?)"
_CODE_NAMES = {
    *"id ids code codes sku skus gtin ean upc isbn asin mpn barcode zip postcode zipcode phone".split()  # noqa: SIM905
}
_TRUE, _FALSE = ["true", "yes", "t", "y", "1"], ["false", "no", "f", "n", "0"]


def type_of(column: pa.ChunkedArray) -> ColumnType | None:
    """None for a time."""
    return next((name for name, arrow in ARROW_TYPES.items() if arrow == column.type), None)


def infer_type(
    name: str, text: pa.ChunkedArray, *, decimal: str | None = None, separator: str | None = None
) -> ColumnType:
    """The type that every filled cell fits. A column that is named as an id or code never holds numbers."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    is_code = bool(words) and words[-1].lower() in _CODE_NAMES
    quantity = _QUANTITY.replace(r"\.", "[.,]") if decimal == "," else _QUANTITY

    def all_match(pattern: str) -> bool:
        # The first cells settle most columns.
        return all(
            pc.all(_matches(cells, pattern), min_count=0).as_py() for cells in (text.slice(0, 100), text)
        )

    if text.null_count == len(text):
        return "text"
    if all_match(quantity):
        return "text" if is_code else "number"
    # A column of nothing but "no" may well be a language or a country.
    if all_match("(?i:true|false|yes|no)") and not all_match("(?i:no)"):
        return "boolean"
    if all_match(rf"\[\s*(?:{_QUANTITY}(?:[,\s]+{_QUANTITY})*)?\s*\]"):
        return "list of text" if is_code else "list of numbers"
    if all_match(r"""(?s)\[\s*(?:["'].*["']|\d[\d,\s]*)?\s*\]|\[\s*\d.*["'].*\]"""):
        return "list of text"
    # A bar between spaces is punctuation, as in "Mug | Acme".
    joins = r"\S\|\S" if separator is None else re.escape(separator)
    return "list of text" if joins and pc.any(pc.match_substring_regex(text, joins)).as_py() else "text"


def as_type(
    column: pa.Array | pa.ChunkedArray,
    wanted: ColumnType,
    *,
    decimal: str | None = None,
    separator: str | None = None,
) -> pa.ChunkedArray:
    """A column of any type as another. A cell that cannot be read so becomes null."""
    column = pa.chunked_array(column)
    if column.type == ARROW_TYPES[wanted]:
        return column
    readers: dict[ColumnType, Callable[[pa.Array], pa.Array]] = {
        "text": lambda text: text,
        "number": lambda text: _numbers(pc.replace_substring(text, ",", ".") if decimal == "," else text),
        "boolean": _booleans,
        "list of text": lambda text: _lists(text, wanted, lambda cell: tags_in(cell, separator)),
        "list of numbers": lambda text: _lists(text, wanted, numbers_in),
    }
    return pa.chunked_array([readers[wanted](_text(chunk)) for chunk in column.chunks], ARROW_TYPES[wanted])


def lengths_of(lists: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy())


def usual_length(lengths: NDArray[np.int32]) -> int:
    """Of some vectors, or 0 if there are none."""
    return int(np.bincount(lengths[(lengths > 0) & (lengths <= LONGEST_VECTOR)], minlength=1).argmax())


def _matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> pa.Array | pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _text(cells: pa.Array) -> pa.Array:
    if not pa.types.is_list(cells.type):
        return cells.cast(pa.string())
    if pa.types.is_string(cells.type.value_type):
        return pa.array([c if c is None else orjson.dumps(c) for c in cells.to_pylist()], pa.string())
    return pc.binary_join_element_wise("[", pc.binary_join(cells.cast(pa.list_(pa.string())), ","), "]", "")


def _numbers(text: pa.Array) -> pa.Array:
    return pc.if_else(_matches(text, _NUMBER), text, None).cast(pa.float64())


def _booleans(text: pa.Array) -> pa.Array:
    word = pc.utf8_lower(text)
    return pc.if_else(pc.is_in(word, pa.array(_TRUE + _FALSE)), pc.is_in(word, pa.array(_TRUE)), None)


def _lists(text: pa.Array, wanted: ColumnType, parse: Callable[[str], object]) -> pa.Array:
    distinct = text.dictionary_encode()
    lists = [parse(cell) for cell in distinct.dictionary.to_pylist()]
    return pa.array(lists, ARROW_TYPES[wanted]).take(distinct.indices)

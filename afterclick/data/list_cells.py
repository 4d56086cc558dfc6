"""Lists of tags and of numbers, in the forms in which people save them in one cell."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

_QUOTED = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_MEMBER = re.compile(rf"({_QUOTED}) | ([^,\s][^,]*)", re.VERBOSE)
# Python prints NumPy's scalars as np.float32(0.5), and its arrays as array([0.5], dtype=float32).
_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)", re.VERBOSE)
_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])[^\]]*\)", re.DOTALL)
_NO_TAG = ("None", "NULL", "nan")
_PARTED_BY_NO_COMMA = re.compile(r"[;|]|\d\s+[-+\d]")
_TO_SPACES = str.maketrans(dict.fromkeys(",;|\"'", " "))


def tags_in(cell: str, separator: str | None = None) -> list[str] | None:
    """An array as JSON, Python, NumPy or PostgreSQL writes it, or joined text. None for a JSON object.

    By default the separator is the first of a bar, a semicolon and a comma that the cell has.
    """
    members = _json_in(cell) or _members(cell, separator)
    if isinstance(members, dict):
        return None
    return [tag for member in members if member is not None and (tag := as_text(member).strip())]


def numbers_in(cell: str) -> NDArray[np.float64] | None:
    """Such an array, or numbers between commas, spaces, bars or semicolons. None unless all are finite."""
    try:
        numbers = np.array(_json_in(cell) or _number_words(cell), np.float64)
    except (ValueError, TypeError):
        return None
    is_vector = (
        numbers.ndim == 1 or len(numbers) == 1
    )  # a model that embeds one text returns a matrix of one row
    return numbers.ravel() if is_vector and np.isfinite(numbers).all() else None


def as_text(value: object) -> str:
    """A JSON value as the reader of files spells it: 13.0 is 13, and True is true."""
    if isinstance(value, str):
        return value
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode().removesuffix(".0")


def _json_in(cell: str) -> Any:
    if cell.startswith(("[", "{")):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(cell)
    return None


def _number_words(cell: str) -> list[str]:
    inner = _inside(cell).strip("[]")
    if "." not in inner and _PARTED_BY_NO_COMMA.search(inner):
        inner = inner.replace(",", ".")
    return inner.translate(_TO_SPACES).split()


def _inside(cell: str) -> str:
    """An array's members, without its brackets."""
    text = cell.strip()
    if "(" in text:
        text = _SCALAR.sub(r"\1", array[1] if (array := _ARRAY.fullmatch(text)) else text)
    return text[1:-1] if text[:1] + text[-1:] in ("[]", "{}", "()") else text


def _members(cell: str, separator: str | None) -> list[str]:
    inner = _inside(cell)
    is_joined = inner == cell.strip() or (cell[0] in inner and inner[0] not in "\"'")  # as [a]|[b] is
    if is_joined:
        if separator is None:
            separator = next((mark for mark in "|;" if mark in cell), ",")
        return cell.split(separator) if separator else [cell]
    if re.fullmatch(r"[-\d.\s]*", inner):  # NumPy puts no commas between numbers
        return inner.split()
    return [
        re.sub(r"\\(.)", r"\1", quoted[1:-1]) if quoted else bare
        for quoted, bare in _MEMBER.findall(inner)
        if bare not in _NO_TAG
    ]

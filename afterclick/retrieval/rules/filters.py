"""Which items pass a filter. `config.filters` has checked its shape."""

import json
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from afterclick.errors import InputError
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import keys_of
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.retrieval.rules.columns import GROUP, check_column, index_of

_LONGEST_LIST = 32  # numbers, on average. Longer lists are vectors, whose index would not fit in memory.


def passing(conditions: Mapping[str, Any], catalogue: Catalogue, path: str) -> Array:
    """A mask of the catalogue's rows. An error names the filter by its `path`."""
    masks = [_meeting(name, wanted, catalogue, path) for name, wanted in conditions.items()]
    return reduce(np.logical_and, masks) if masks else np.ones(len(catalogue), bool)


def _meeting(name: str, wanted: Any, catalogue: Catalogue, path: str) -> Array:
    if name == "not":
        return ~passing(wanted, catalogue, f"{path}.not")
    if name in ("any", "all"):
        masks = (passing(part, catalogue, f"{path}.{name}[{n}]") for n, part in enumerate(wanted))
        return reduce(np.logical_or if name == "any" else np.logical_and, masks)
    check_column(catalogue, name, path)
    mask, (lowest, highest) = (
        np.zeros(len(catalogue), bool),
        _ranges(name, wanted, catalogue, f"{path}.{name}"),
    )
    for rows in index_of(catalogue, name).between(lowest, highest):
        _mark(mask, frozen(rows, np.int32))
    return mask


@compiled
def _mark(mask: Array, rows: Array) -> None:
    """NumPy takes several times as long, which shows when a condition holds for half of the catalogue."""
    for row in rows:
        mask[np.uint32(row)] = True


def _ranges(column: str, wanted: Any, catalogue: Catalogue, path: str) -> tuple[Array, Array]:
    """What the condition accepts, as the column's index holds values."""
    kind = catalogue.types[column]
    if kind == "list of numbers":
        (cells,) = catalogue.table[column].chunks
        if len(cells.values) > _LONGEST_LIST * (len(cells) - cells.null_count):
            raise InputError(f"{path}: this column holds vectors, which no filter can test.")
    if isinstance(wanted, dict):
        if kind not in ("number", "list of numbers"):
            raise InputError(f"{path}: a range needs numbers, but the column's type is {kind}.")
        return np.array([float(wanted.get("min", -np.inf))]), np.array([float(wanted.get("max", np.inf))])

    values, is_text = wanted if isinstance(wanted, list) else [wanted], kind.endswith("text")
    fitting: tuple[type, ...] = (bool,) if kind == "boolean" else (int, float)
    if is_text:  # clients send numeric ids as numbers
        holds_ids = column in ("item_id", GROUP) or index_of(catalogue, column).has_digits
        fitting = (str, int) if holds_ids else (str,)
    for value in values:
        if type(value) not in fitting:
            advice = " Put text in quotes." if is_text else ""
            raise InputError(
                f"{path}: the column's type is {kind}, so it cannot be {json.dumps(value)[:64]}.{advice}"
            )
    distinct = np.unique(keys_of(list(map(str, values))) if is_text else np.array(values, float))
    return distinct, distinct

"""The shape of a filter, which is plain data. Its columns and their types are checked against a catalogue."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator

MOST_CONDITIONS = 64  # in a request's or a scenario's filter and boosts together
MOST_VALUES = 10_000  # in all of those conditions
MOST_DEPTH = 4  # of `not`, `any` and `all` inside each other
_LARGEST = 1e300
_BOUNDS = {"min", "max"}


def _condition_sizes(conditions: dict[Any, Any], depth: int = 0) -> Iterator[int]:
    """How many values each condition has. Raises at the first that is malformed."""
    if depth > MOST_DEPTH:
        raise ValueError(f"not, any and all may be nested at most {MOST_DEPTH} deep.")
    if not conditions:
        yield 0  # or a list of empty filters would have no limit
    for name, wanted in conditions.items():
        if name == "not":
            if not isinstance(wanted, dict):
                raise ValueError('not takes a filter, such as {"category": "gift card"}.')
            yield from _condition_sizes(wanted, depth + 1)
        elif name in ("any", "all"):
            if not (isinstance(wanted, list) and wanted and all(isinstance(part, dict) for part in wanted)):
                raise ValueError(f"{name} takes a list of one or more filters.")
            for part in wanted:
                yield from _condition_sizes(part, depth + 1)
        elif isinstance(name, str):
            yield _size(name[:64], wanted)
        else:
            raise ValueError(f"put the column name {name} in quotes.")


def _size(name: str, wanted: object) -> int:
    if isinstance(wanted, dict):
        if not wanted or wanted.keys() - _BOUNDS or not all(map(_is_number, wanted.values())):
            raise ValueError(f"a range of {name} has min, max or both, and they are numbers.")
        return 1
    values = wanted if isinstance(wanted, list) else [wanted]
    if not all(isinstance(value, str | bool) or _is_number(value) for value in values):
        raise ValueError(f"{name} takes text, a number, true or false, a list of those, or a range.")
    return len(values)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _LARGEST


def check_sizes(filters: list[dict[str, Any]]) -> None:
    values = 0
    for count, size in enumerate((size for each in filters for size in _condition_sizes(each)), start=1):
        values += size
        if count > MOST_CONDITIONS or values > MOST_VALUES:
            raise ValueError(
                f"filter and boost may have at most {MOST_CONDITIONS} conditions and "
                f"{MOST_VALUES:,} values in all."
            )


def _checked(conditions: dict[str, Any]) -> dict[str, Any]:
    check_sizes([conditions])
    return conditions


Filter = Annotated[dict[str, Any], AfterValidator(_checked)]

"""`POST /v1/items`: what it takes and answers."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, with_config
from sqlalchemy import Engine
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from afterclick.data.catalogue_changes import read_objects
from afterclick.errors import InputError
from afterclick.online.catalogue import apply_changes
from afterclick.online.publishing import SnapshotFiles
from afterclick.serving import limits
from afterclick.serving.messages import Id, Message


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return "\0" not in value
    return value is None or (isinstance(value, int | float) and abs(value) < 2**63)


def _cell(value: Any) -> Any:
    if not all(map(_is_plain, value if isinstance(value, list) else [value])):
        raise ValueError(
            "give text without NUL, a number of up to 18 digits, true, false, or a list of those"
        )
    return value


class Item(Message):
    """Any other field is a column too. One that is absent, null or empty text stays as it is."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Any, AfterValidator(_cell)]]

    item_id: Id


class ItemBatch(Message):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"items": [{"item_id": "C7", "price": 49.0, "available": True}]}]}
    )

    items: Annotated[list[Item], Field(min_length=1, max_length=limits.ITEMS, fail_fast=True)]


@with_config(ConfigDict(use_attribute_docstrings=True))
class ItemReply(TypedDict):
    added: int
    changed: int
    items: int
    """How many the catalogue now has."""
    unavailable: int
    other_columns: list[str]
    """The fields that were new to the catalogue. Look here for a misspelt name."""
    unused_columns: list[str]
    """The fields that were not kept, since their names start with `_`."""


def update_items(engine: Engine, files: SnapshotFiles, batch: ItemBatch) -> ItemReply:
    items = [dict(item) for item in batch.items]
    names = {name for item in items for name in item}
    if len(names) > limits.ITEM_FIELDS:
        raise InputError(f"items: they may have at most {limits.ITEM_FIELDS} different fields.")
    for name in names:
        if not 0 < len(name) <= limits.ID_LENGTH or "\0" in name:
            raise InputError(
                f"items: the field {name[:64]!r} needs a name of 1 to {limits.ID_LENGTH} characters."
            )
    change = apply_changes(engine, files, lambda types, _: read_objects(items, types))
    return ItemReply(
        added=change.added,
        changed=change.changed,
        items=change.items,
        unavailable=change.unavailable,
        other_columns=change.other_columns,
        unused_columns=change.unused_columns,
    )

"""How the table `named_clicks` knows a user and an item, so that `forget` can find a user's rows."""

from collections.abc import Collection

from sqlalchemy import Engine, delete

from afterclick.db.database import writing
from afterclick.eventlog.tables import named_clicks
from afterclick.features.keys import key_of

_ITEM_BITS = 2**32 - 1


def pair_key(user_id: str, item_id: str) -> int:
    """The high bits are the user's."""
    return key_of(user_id) & ~_ITEM_BITS | key_of(item_id) & _ITEM_BITS


def delete_named_clicks(engine: Engine, user_ids: Collection[str]) -> None:
    with writing(engine, lock=named_clicks.name) as connection:
        for key in map(key_of, user_ids):
            is_theirs = named_clicks.c.pair.between(key & ~_ITEM_BITS, key | _ITEM_BITS)
            connection.execute(delete(named_clicks).where(is_theirs))

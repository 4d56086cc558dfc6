"""Who was forgotten, by hashes of their ids, so that older files and data sets cannot bring them back."""

import hashlib

from sqlalchemy import Engine, func, select

from afterclick.data.forgotten import Forgotten
from afterclick.db.database import upsert, writing
from afterclick.db.variables import Variable
from afterclick.eventlog.tables import forgotten
from afterclick.features.keys import key_of

# Goes up each time a user is noted as forgotten. When it does, replicas drop the histories that they cache.
FORGETTINGS = Variable("forgettings", 0)


def user_digest(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()


def note_forgotten(engine: Engine, user_id: str) -> None:
    """Give the user the next number of FORGETTINGS. A data set begun at a lower number may hold them."""
    with writing(engine, lock=FORGETTINGS.name) as connection:
        FORGETTINGS.set(connection, number := FORGETTINGS.get(connection) + 1)
        values = {"number": number, "user_key": key_of(user_id)}
        insert = upsert(connection, forgotten).values(digest=user_digest(user_id), **values)
        connection.execute(insert.on_conflict_do_update(index_elements=["digest"], set_=values))


def read_forgotten(engine: Engine) -> Forgotten:
    """Everyone so far, and the highest number. A run reads this before it reads the server's log."""
    with engine.connect() as connection:
        through = connection.scalar(select(func.max(forgotten.c.number))) or 0
        return Forgotten(connection.scalars(select(forgotten.c.digest)).all(), through)


def forgotten_after(engine: Engine, number: int) -> dict[str, int | None]:
    """Those with a higher number: each one's digest, and the key by which features know them.

    The key is None for a user whom 0.1.0 forgot.
    """
    with engine.connect() as connection:
        later = select(forgotten.c.digest, forgotten.c.user_key).where(forgotten.c.number > number)
        return {row.digest: row.user_key for row in connection.execute(later)}

"""A name that tells this database from any other."""

import secrets

from sqlalchemy import Engine

from afterclick.db.database import writing
from afterclick.db.variables import Variable

_ID = Variable("installation", "")


def installation_id(engine: Engine) -> str:
    with writing(engine, lock=_ID.name) as connection:
        if not _ID.get(connection):
            _ID.set(connection, secrets.token_hex(6))
        return _ID.get(connection)

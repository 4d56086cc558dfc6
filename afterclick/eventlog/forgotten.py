"""Who was forgotten, by hashes of their ids, so that older files and data sets cannot bring them back."""

import hashlib
from collections.abc import Iterable

import pyarrow as pa
from sqlalchemy import Engine, func, select

from afterclick.clock import wall_clock
from afterclick.data.customers import customer_history_id, shared_device_id, taken_over_id
from afterclick.data.forgotten import Forgotten
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import upsert, writing
from afterclick.db.variables import Variable
from afterclick.eventlog.tables import forgotten
from afterclick.features.history.parts import without_customers
from afterclick.features.history.row import History
from afterclick.features.keys import key_of

# Goes up each time a user is noted as forgotten. When it does, replicas drop the histories that they cache.
FORGETTINGS = Variable("forgettings", 0)

_TIMES = "SELECT digest, forgotten_at FROM forgotten WHERE digest IN (VALUES {rows})"


def user_digest(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()


def note_forgotten(engine: Engine, user_id: str) -> None:
    """Give the user the next number of FORGETTINGS. A data set begun at a lower number may hold them."""
    with writing(engine, lock=FORGETTINGS.name) as connection:
        FORGETTINGS.set(connection, number := FORGETTINGS.get(connection) + 1)
        values = {"number": number, "user_key": key_of(user_id), "forgotten_at": wall_clock()}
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


def forgettable_ids(user_id: str, customer_id: str | None) -> tuple[str, str]:
    """An event or a request goes when either of these is forgotten."""
    return user_id, customer_history_id(customer_id) if customer_id else shared_device_id(user_id)


def forgotten_times(engine: Engine, ids: Iterable[str]) -> dict[str, int]:
    """When each of these was last forgotten, if ever."""
    by_digest = {user_digest(name): name for name in ids}
    with engine.connect() as connection:
        found = run_with_rows(connection, _TIMES, [(digest,) for digest in by_digest])
    return {by_digest[digest]: instant for digest, instant in found}


def last_forgotten_at(engine: Engine) -> int:
    with engine.connect() as connection:
        return connection.scalar(select(func.max(forgotten.c.forgotten_at))) or 0


class ForgottenSince:
    """Those whom a data set may still hold, since they were forgotten after its run began."""

    def __init__(self, engine: Engine, number: int) -> None:
        self._digests = forgotten_after(engine, number)
        self._keys = set(filter(None, self._digests.values()))

    def covers(self, history_id: str) -> bool:
        return bool(self._digests) and user_digest(history_id) in self._digests

    def taken_from(self, history_id: str, row: History) -> History:
        """A data set's row, less their events if it is that of a device which they shared."""
        if not self._digests:
            return row
        return without_customers(row, self._keys, logged_in_next=self.covers(taken_over_id(history_id)))

    def covers_logins(self, logins: pa.Table) -> pa.Array:
        """For each, whether its customer is one of them."""
        if not self._digests:
            return pa.repeat(False, len(logins))
        customers = map(customer_history_id, logins["customer_id"].to_pylist())
        return pa.array(map(self.covers, customers), pa.bool_())

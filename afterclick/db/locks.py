"""Locks among all processes that share a database. Each is released when its holder dies.

PostgreSQL has advisory locks. SQLite is on one machine, so there they are locks on files beside it.
"""

import fcntl
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, Engine, text

LOCK_SECONDS = 20  # how long a transaction waits for a lock before it fails
_MOST_USER_LOCKS = 500  # by default, PostgreSQL has room for several thousand locks among all its clients


def is_sqlite(engine: Engine) -> bool:
    return engine.dialect.name == "sqlite"


def write_turn(engine: Engine) -> AbstractContextManager[object]:
    """Queue for SQLite's one write lock, which by itself makes waiters sleep and retry, and starves some."""
    return _file_lock(engine, "write") if is_sqlite(engine) else nullcontext()


def hold_until_commit(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Lock a name within `writing`. On SQLite, that transaction already excludes every other writer."""
    if not is_sqlite(connection.engine):
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        connection.execute(text(f"SELECT {function}(CAST(:key AS bigint))"), {"key": _key(name)})


def hold_users_until_commit(connection: Connection, purpose: str, user_ids: Iterable[str]) -> None:
    """The same for each of these users, in one order everywhere, so that holders cannot deadlock."""
    if is_sqlite(connection.engine):
        return
    keys = sorted({_key(user_id) for user_id in user_ids})
    few = len(keys) <= _MOST_USER_LOCKS
    hold_until_commit(connection, f"{purpose} of all users", shared=few)
    if few:
        connection.execute(
            text("SELECT pg_advisory_xact_lock(:purpose, key) FROM unnest(CAST(:keys AS integer[])) AS key"),
            {"purpose": _key(purpose), "keys": keys},
        )


@contextmanager
def holding_users(engine: Engine, purpose: str, user_ids: Iterable[str]) -> Iterator[Connection]:
    """Lock these users, but not the database. Yields a connection to read on."""
    with _file_lock(engine, purpose) if is_sqlite(engine) else nullcontext(), engine.begin() as connection:
        hold_users_until_commit(connection, purpose, user_ids)
        yield connection


@contextmanager
def holding(engine: Engine, name: str, *, wait: bool = True) -> Iterator[bool]:
    """Lock a name for a job of many transactions. Without `wait`, yields False if another has it."""
    if is_sqlite(engine):
        with _file_lock(engine, name, wait=wait) as held:
            yield held
        return
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        key = {"key": _key(name)}
        attempt = text("SELECT pg_try_advisory_lock(CAST(:key AS bigint))")
        while not (held := bool(connection.scalar(attempt, key))) and wait:
            time.sleep(0.05)  # waiting inside PostgreSQL would end at LOCK_SECONDS
        try:
            yield held
        finally:
            if held:
                connection.execute(text("SELECT pg_advisory_unlock(CAST(:key AS bigint))"), key)


@contextmanager
def _file_lock(engine: Engine, name: str, *, wait: bool = True) -> Iterator[bool]:
    with Path(f"{engine.url.database}.{name}.lock").open("ab", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        try:
            yield held
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, if a child was forked meanwhile


def _key(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1

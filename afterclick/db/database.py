"""The database, SQLite or PostgreSQL: opening it, and transactions that mean the same on both."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, inspect, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from afterclick.db.locks import LOCK_SECONDS, hold_until_commit, is_sqlite, write_turn
from afterclick.errors import AfterclickError, InputError
from afterclick.settings import Settings

# The newest revision, by the names of the files: asking Alembic would slow every command.
SCHEMA = max(file.name[:4] for file in (Path(__file__).parent / "migrations" / "versions").glob("[0-9]*.py"))
OUTAGES = (OperationalError, PoolTimeoutError)  # after which the same call may well succeed


def open_database(settings: Settings) -> Engine:
    """The process's engine for these settings, with the schema up to date."""
    return _open(settings.database_url, os.getpid())  # connections do not survive a fork


@contextmanager
def writing(engine: Engine, lock: str | None = None) -> Iterator[Connection]:
    """A transaction that is durable once the block ends. Those that name the same lock run one at a time."""
    with write_turn(engine), engine.begin() as connection:
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        if lock:
            hold_until_commit(connection, lock)
        yield connection


@contextmanager
def reading(engine: Engine) -> Iterator[Connection]:
    """A connection on which every query sees the same snapshot."""
    with engine.connect() as connection:
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if is_sqlite(connection.engine) else postgresql.insert(table)


@lru_cache(maxsize=16)
def _open(database_url: str, process: int) -> Engine:
    try:
        url = make_url(database_url)
    except (ArgumentError, ValueError):
        raise InputError("AFTERCLICK_DATABASE_URL is not a URL.") from None
    if url.get_backend_name() == "sqlite" and url.database:
        engine = _sqlite_engine(url, Path(url.database))
    elif url.get_backend_name() in ("postgresql", "postgres"):
        engine = _postgresql_engine(url)
    else:
        raise InputError("AFTERCLICK_DATABASE_URL must be sqlite:///PATH or postgresql://HOST/DATABASE.")
    try:
        if _revision(engine) != SCHEMA:
            _migrate(engine)
    except DatabaseError as error:
        raise AfterclickError(f"Cannot open the database: {error.orig}") from None
    return engine


def _sqlite_engine(url: URL, path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The connection that was used last has the pages in its cache.
    engine = create_engine(
        url, connect_args={"timeout": LOCK_SECONDS}, max_overflow=-1, pool_use_lifo=True, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = ON;"  # a forgotten user must not linger in free pages
            "PRAGMA wal_autocheckpoint = 10000;"  # batches touch the same index pages: copy them less often
            "PRAGMA cache_size = -16000;"  # KiB
        )

    return engine


def _postgresql_engine(url: URL) -> Engine:
    # Without these, a server that vanishes would hang its callers for many minutes.
    patience = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
    url = url.set(drivername="postgresql+psycopg", query={**patience, **url.query})
    engine = create_engine(url, pool_pre_ping=True, max_overflow=20, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_SECONDS}s'")
        connection.commit()

    return engine


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        revision: str | None = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        return revision


def _migrate(engine: Engine) -> None:
    from alembic import command, config, util  # slow to import, and seldom needed

    if is_sqlite(engine):
        with write_turn(engine), engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with writing(engine, lock="schema") as connection:
        migrations = config.Config(attributes={"connection": connection})
        migrations.set_main_option("script_location", "afterclick.db:migrations")
        try:
            command.upgrade(migrations, "head")
        except util.CommandError as error:
            raise AfterclickError(
                f"The database was written by a newer afterclick; upgrade this one. ({error})"
            ) from None

"""Settings for each form of each store. `.ci/services` starts the real servers; without them, tests skip."""

import os
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import Connection, Engine, create_engine, event, make_url

from afterclick.settings import Settings
from afterclick.storage import Location


def _address(variable: str, server: str) -> str:
    return os.environ.get(variable) or pytest.skip(f"needs {server}: run .ci/services start")


@pytest.fixture
def postgresql_url() -> Iterator[str]:
    """A new, empty database."""
    server = make_url(_address("AFTERCLICK_TEST_DATABASE_URL", "PostgreSQL"))
    name = f"test_{uuid.uuid4().hex}"
    engine = create_engine(server.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        pooled = set()

        def note(opened: Connection) -> None:
            if opened.engine.url.database == name:
                pooled.add(opened.engine)

        event.listen(Engine, "engine_connect", note)
        yield server.set(database=name).render_as_string(hide_password=False)
        event.remove(Engine, "engine_connect", note)
        for users_engine in pooled:  # a process keeps its engines for good
            users_engine.dispose()
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def redis_url() -> Iterator[str]:
    """An empty numbered database that no other test is using."""
    server = _address("AFTERCLICK_TEST_REDIS_URL", "Redis")
    import redis

    with redis.Redis.from_url(f"{server}/0") as claims:
        number = next(n for n in range(1, 16) if claims.set(f"claim:{n}", 1, nx=True, ex=900))
        with redis.Redis.from_url(f"{server}/{number}") as database:
            database.flushdb()
        yield f"{server}/{number}"
        claims.delete(f"claim:{number}")


@pytest.fixture
def s3_url() -> Iterator[str]:
    """A new prefix in a bucket."""
    prefix = Location(_address("AFTERCLICK_TEST_STORAGE_URL", "S3")) / uuid.uuid4().hex
    yield prefix.url
    prefix.delete()


@pytest.fixture
def local_settings(tmp_path: Path) -> Settings:
    return Settings.from_environment(tmp_path / "home")


@pytest.fixture
def cluster_settings(local_settings: Settings, postgresql_url: str, redis_url: str, s3_url: str) -> Settings:
    return replace(local_settings, database_url=postgresql_url, redis_url=redis_url, storage_url=s3_url)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_settings(request: pytest.FixtureRequest, local_settings: Settings) -> Settings:
    if request.param == "sqlite":
        return local_settings
    return replace(local_settings, database_url=request.getfixturevalue("postgresql_url"))


@pytest.fixture(params=["sqlite", "redis"])
def online_settings(request: pytest.FixtureRequest, local_settings: Settings) -> Settings:
    if request.param == "sqlite":
        return local_settings
    return replace(local_settings, redis_url=request.getfixturevalue("redis_url"))


@pytest.fixture(params=["folder", "s3"])
def storage_settings(request: pytest.FixtureRequest, local_settings: Settings) -> Settings:
    if request.param == "folder":
        return local_settings
    return replace(local_settings, storage_url=request.getfixturevalue("s3_url"))


@pytest.fixture(params=["local", "cluster"])
def backend_settings(request: pytest.FixtureRequest) -> Settings:
    return request.getfixturevalue(f"{request.param}_settings")

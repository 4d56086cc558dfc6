"""Feast's stores, as the settings describe them."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from feast import FeatureStore, FeatureView, RepoConfig
from feast.infra.key_encoding_utils import serialize_entity_key
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

from afterclick.internals.feast_sqlite import erase_entity
from afterclick.settings import Settings

PROJECT = "afterclick"
REGISTRY = "registry.db"  # beside feature_store.yaml
REDIS_TIMEOUT_SECONDS = 1

Row = Mapping[str, Any]  # Feast's values, by feature


def repo_config(settings: Settings, *, password: str | None = None) -> dict[str, Any]:
    """The content of feature_store.yaml. `password` stands in for that of Redis, if it has one."""
    online_store = (
        _redis(settings.redis_url, password)
        if settings.redis_url
        else {"type": "sqlite", "path": str(settings.home / "online.db")}
    )
    return {
        "project": PROJECT,
        "provider": "local",
        "registry": REGISTRY,
        "online_store": online_store,
        "offline_store": {"type": "duckdb"},
        "entity_key_serialization_version": 3,
    }


def _redis(redis_url: str, password: str | None) -> dict[str, Any]:
    url = urlsplit(redis_url)
    options = {
        "db": int(url.path.strip("/") or 0),
        "username": unquote(url.username or "") or None,
        "password": (password or unquote(url.password)) if url.password else None,
        "ssl": url.scheme == "rediss",
        "socket_timeout": REDIS_TIMEOUT_SECONDS,
        "socket_connect_timeout": REDIS_TIMEOUT_SECONDS,
        "retry": None,  # a request would rather be degraded than wait
    }
    # Feast splits this string at commas, then reads each value as JSON.
    pairs = [f"{name}={json.dumps(value)}".replace(",", r"\u002c") for name, value in options.items()]
    connection = ",".join([f"{url.hostname}:{url.port or 6379}", *pairs])
    # Writers hold a lock, so the last write is the newest whatever their clocks say.
    return {"type": "redis", "connection_string": connection, "skip_dedup": True}


class OnlineView:
    """The online rows of a view that has one entity. Safe to share between threads.

    It gives Feast's provider the view itself, so serving neither needs a registry nor waits for one.
    """

    def __init__(self, settings: Settings, view: FeatureView) -> None:
        self._settings, self._view = settings, view
        self._join_keys, self._features = view.join_keys, [feature.name for feature in view.features]
        self._config = RepoConfig(**repo_config(settings))
        self._local = threading.local()
        if not settings.redis_url:
            settings.home.mkdir(parents=True, exist_ok=True)
            self._provider.update_infra(PROJECT, [], [view], [], [], partial=True)
            with closing(sqlite3.connect(self._config.online_store.path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")  # so that reads do not wait for a write

    def read(self, ids: Iterable[str]) -> list[Row | None]:
        # A copy of the names, as the Redis store adds to the list.
        rows = self._provider.online_read(
            self._config, self._view, list(map(self._key, ids)), self._features[:]
        )
        return [values for _, values in rows]

    def write(self, rows: Iterable[tuple[str, Row]]) -> None:
        self._write(self._config, rows)

    def delete(self, entity_id: str) -> None:
        """Feast has no call that deletes one entity."""
        if not self._settings.redis_url:
            key = serialize_entity_key(self._key(entity_id), self._config.entity_key_serialization_version)
            erase_entity(self._config.online_store.path, key)
        elif self.read([entity_id]) != [None]:
            config = repo_config(self._settings)
            config["online_store"]["key_ttl_seconds"] = -1  # Redis deletes a key whose time is already up
            self._write(RepoConfig(**config), [(entity_id, dict.fromkeys(self._features, Value()))])

    @property
    def _provider(self) -> Any:
        # Feast's SQLite store has one connection, and threads must not share its transactions.
        if not hasattr(self._local, "provider"):
            self._local.provider = FeatureStore(str(self._settings.home), config=self._config).provider
        return self._local.provider

    def _write(self, config: RepoConfig, rows: Iterable[tuple[str, Row]]) -> None:
        now = datetime.now(UTC)
        batch = [(self._key(entity_id), values, now, None) for entity_id, values in rows]
        self._provider.online_write_batch(config, self._view, batch, None)

    def _key(self, entity_id: str) -> Any:
        return EntityKey(join_keys=self._join_keys, entity_values=[Value(string_val=entity_id)])

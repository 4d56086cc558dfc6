"""Users' histories in Feast's online store."""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import redis
from feast.infra.key_encoding_utils import serialize_entity_key
from feast.infra.online_stores.helpers import _redis_key, get_online_store_from_config
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

from afterclick.feature_repo import layout, views
from afterclick.feature_repo.store import KEY_FORMAT, online_config
from afterclick.features.history.row import History
from afterclick.settings import Settings


class OnlineHistories:
    """Safe to share between threads. Feast cannot compare and set, so a writer must hold the users' locks."""

    def __init__(self, settings: Settings) -> None:
        self._redis_url = settings.redis_url
        self.remote = bool(settings.redis_url)
        self._config = online_config(settings)
        self._view = views.user_history()
        self._local = threading.local()
        if not self._redis_url:
            settings.home.mkdir(parents=True, exist_ok=True)
            self._store.update(self._config, [], [self._view], [], [], partial=True)
            with closing(sqlite3.connect(self._config.online_store.path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")  # so that reads do not wait for a write

    @property
    def _store(self) -> Any:
        # Feast's SQLite store has one connection, and threads must not share its transactions.
        if not hasattr(self._local, "store"):
            self._local.store = get_online_store_from_config(self._config.online_store)
        return self._local.store

    def read(self, user_ids: Sequence[str]) -> list[History]:
        keys = [_entity(user_id) for user_id in user_ids]
        rows = self._store.online_read(self._config, self._view, keys, [layout.ROW])
        return [_history(values) for _, values in rows]

    def write(self, histories: Mapping[str, History]) -> None:
        now = datetime.now(UTC)
        rows = [(_entity(user_id), _values(history), now, None) for user_id, history in histories.items()]
        self._store.online_write_batch(self._config, self._view, rows, None)

    def delete(self, user_id: str) -> None:
        # Feast has no call that deletes one entity.
        if self._redis_url:
            with redis.Redis.from_url(self._redis_url) as client:
                client.delete(_redis_key(layout.PROJECT, _entity(user_id), KEY_FORMAT))
            return
        with closing(sqlite3.connect(self._config.online_store.path, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            key = serialize_entity_key(_entity(user_id), KEY_FORMAT)
            connection.execute(
                f"DELETE FROM {layout.PROJECT}_{layout.USER_HISTORY} WHERE entity_key = ?", [key]
            )
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _entity(user_id: str) -> Any:
    return EntityKey(join_keys=[layout.USER], entity_values=[Value(string_val=user_id)])


def _values(history: History) -> dict[str, Any]:
    return {layout.ROW: Value(bytes_val=history.to_bytes())}


def _history(values: Mapping[str, Any] | None) -> History:
    content = values and values[layout.ROW].bytes_val
    return History.from_bytes(content) if content else History()

"""Feast's stores, as the settings describe them."""

import json
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from feast import FeatureView, RepoConfig
from feast.infra.offline_stores.duckdb import DuckDBOfflineStore

from afterclick.feature_repo import layout
from afterclick.features.aggregates.views import TIME
from afterclick.settings import Settings

KEY_FORMAT = 3
REDIS_TIMEOUT_SECONDS = 1


def _config(online_store: dict[str, Any] | None) -> RepoConfig:
    # The views are passed to the stores as objects, so the registry is never opened.
    return RepoConfig(
        project=layout.PROJECT,
        provider="local",
        registry="unused",
        online_store=online_store,
        offline_store={"type": "duckdb"},
        entity_key_serialization_version=KEY_FORMAT,
    )


def online_config(settings: Settings) -> RepoConfig:
    if not settings.redis_url:
        return _config({"type": "sqlite", "path": str(settings.home / "online.db")})
    url = urlsplit(settings.redis_url)
    options = {
        "db": int(url.path.strip("/") or 0),
        "username": unquote(url.username or "") or None,
        "password": unquote(url.password or "") or None,
        "ssl": url.scheme == "rediss",
        "socket_timeout": REDIS_TIMEOUT_SECONDS,
        "socket_connect_timeout": REDIS_TIMEOUT_SECONDS,
        "retry": None,  # a request would rather be degraded than wait
    }
    # Feast splits this string at commas, then reads each value as JSON.
    pairs = [f"{name}={json.dumps(value)}".replace(",", r"\u002c") for name, value in options.items()]
    connection = ",".join([f"{url.hostname}:{url.port or 6379}", *pairs])
    # Writers hold a lock per user, so the last write is the newest whatever their clocks say.
    return _config({"type": "redis", "connection_string": connection, "skip_dedup": True})


def read_history(view: FeatureView) -> pa.Table:
    """Every row that a view has had, from the offline store, in the order of its files."""
    return DuckDBOfflineStore.pull_all_from_table_or_query(
        config=_config(None),
        data_source=view.batch_source,
        join_key_columns=[column.name for column in view.entity_columns],
        feature_name_columns=[column.name for column in view.features],
        timestamp_field=TIME,
    ).to_arrow()

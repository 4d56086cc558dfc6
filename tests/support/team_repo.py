"""A team's own Feast repository, made with Feast alone."""

from datetime import timedelta
from pathlib import Path

import pandas as pd
import yaml
from feast import Entity, FeatureStore, FeatureView, Field, FileSource
from feast.types import String


class TeamRepo:
    def __init__(self, folder: Path, *, offline: str = "duckdb", redis_url: str | None = None) -> None:
        online = {"type": "sqlite", "path": "online.db"}
        if redis_url:
            address, _, number = redis_url.removeprefix("redis://").partition("/")
            online = {"type": "redis", "connection_string": f"{address},db={number}"}
        config = {
            "project": "team",
            "registry": "registry.db",
            "online_store": online,
            "offline_store": offline,
        }
        folder.mkdir(parents=True)
        (folder / "feature_store.yaml").write_text(yaml.safe_dump(config))
        self.folder, self.store = folder, FeatureStore(str(folder))

    def define(
        self, name: str, rows: pd.DataFrame, types: dict, *, ttl: timedelta | None = None, online: bool = True
    ) -> None:
        """The rows' first column is the key, a string unless `types` says otherwise. `at` is their time."""
        key = rows.columns[0]
        types = {key: String, **types}
        rows.to_parquet(self.folder / f"{name}.parquet")
        entity = Entity(name=key, value_type=types[key].to_value_type())
        view = FeatureView(
            name=name,
            entities=[entity],
            schema=[Field(name=column, dtype=dtype) for column, dtype in types.items()],
            source=FileSource(
                path=f"{name}.parquet", timestamp_field="at"
            ),  # relative, as in Feast's template
            ttl=ttl,
            online=online,
        )
        self.store.apply([entity, view])

    def put_online(self, name: str, rows: pd.DataFrame) -> None:
        self.store.write_to_online_store(
            name, rows.sort_values("at").drop_duplicates(rows.columns[0], keep="last")
        )

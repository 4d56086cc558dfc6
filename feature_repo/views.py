"""The Feast entities, views and services, over the sources that a run writes."""

from pathlib import Path

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.types import Bytes, Int32, Int64, String

from afterclick.feature_repo import layout
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, SOURCE, TARGET, TIME, AggregateView

user = Entity(name="user", join_keys=[layout.USER], value_type=ValueType.STRING)
source = Entity(name="source", join_keys=[SOURCE], value_type=ValueType.INT64)
target = Entity(name="target", join_keys=[TARGET], value_type=ValueType.INT64)


def _files(name: str, folder: Path) -> FileSource:
    return FileSource(name=f"{name}_files", path=str(folder / name / "*.parquet"), timestamp_field=TIME)


def aggregate_view(view: AggregateView, folder: Path) -> FeatureView:
    """Offline only: a read per candidate would be too slow, so replicas hold these as arrays."""
    return FeatureView(
        name=view.name,
        description=view.description,
        entities=[source, target],
        schema=[Field(name=name, dtype=Int64) for name in (SOURCE, TARGET, *view.columns)],
        source=_files(view.name, folder),
        online=False,
    )


def aggregate_views(folder: Path) -> list[FeatureView]:
    return [aggregate_view(view, folder) for view in AGGREGATE_VIEWS]


def user_events(folder: Path) -> FeatureView:
    columns = {"kind": Int32, "item_id": String, "trigger_id": String, "time": Int64}
    return FeatureView(
        name=layout.USER_EVENTS,
        description="Each event with its trigger, dated by when it became known. Training reads its history",
        entities=[user],
        schema=[Field(name=name, dtype=dtype) for name, dtype in {layout.USER: String, **columns}.items()],
        source=_files(layout.USER_EVENTS, folder),
        online=False,
    )


def user_history() -> FeatureView:
    """One packed feature, as the stores charge by the feature. `History.from_bytes` unpacks it."""
    columns = {layout.ROW: Bytes}
    return FeatureView(
        name=layout.USER_HISTORY,
        description="The latest of user_events as paired sequences, and the user's totals. Serving reads it",
        entities=[user],
        schema=[Field(name=name, dtype=dtype) for name, dtype in {layout.USER: String, **columns}.items()],
    )


def services(folder: Path) -> list[FeatureService]:
    return [
        FeatureService(name="training", features=[user_events(folder), *aggregate_views(folder)]),
        FeatureService(name="serving", features=[user_history()]),
    ]

"""The Feast entities and views. Without a folder of sources, a view is only for the online store."""

import inspect
from collections.abc import Callable
from typing import Any

from feast import Entity, FeatureView, Field, FileSource, OnDemandFeatureView, RequestSource, ValueType
from feast.types import Array, Bytes, Int32, Int64, String, UnixTimestamp

from afterclick.feature_repo import user_history
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, TIME, AggregateView
from afterclick.features.history.activity import CLICK, KEPT
from afterclick.features.offline.sources import ROW, USER, USER_CLICKS, USER_EVENTS
from afterclick.features.spec import FeatureSpec
from afterclick.storage import Location

USER_ROWS = "user_history_v3"  # the suffix is the format version of the online rows
(ITEM_STATS,) = (view for view in AGGREGATE_VIEWS if view.name == "item_stats")


def entities() -> list[Entity]:
    return list(map(_entity, {USER, *(key for view in AGGREGATE_VIEWS for key in view.join_keys)}))


def stored_views(sources: Location) -> list[FeatureView]:
    events = _view(
        USER_EVENTS,
        "Each event with its trigger, dated by when it became known",
        [USER],
        {"kind": Int32, "item_id": String, "trigger_id": String, "time": Int64},
        sources / USER_EVENTS,
        online=False,
    )
    return [user_rows(sources), events, *(aggregate_view(view, sources) for view in AGGREGATE_VIEWS)]


def user_rows(sources: Location | None = None) -> FeatureView:
    """One packed feature, as the stores charge by the feature and every event rewrites it."""
    description = "A user's events, packed. Read them through user_history or request_history"
    return _view(USER_ROWS, description, [USER], {ROW: Bytes}, sources and sources / USER_CLICKS, online=True)


def aggregate_view(view: AggregateView, sources: Location | None = None) -> FeatureView:
    """There are too many pairs to write online. Replicas hold all of these views as arrays."""
    columns, files = dict.fromkeys(view.columns, Int64), sources and sources / view.name
    return _view(view.name, view.description, view.join_keys, columns, files, online=view is ITEM_STATS)


def history_views(spec: FeatureSpec, sources: Location) -> list[OnDemandFeatureView]:
    """They unpack a user's row for whoever reads it, so that keeping them fresh costs nothing."""
    request = RequestSource(
        name="request", schema=_fields({"request_time": UnixTimestamp, "request_trigger_id": String})
    )
    limits, rows = user_history.Limits(spec.history, spec.trigger_window, KEPT[CLICK]), user_rows(sources)
    return [
        _history_view(user_history.user_history, limits, [rows]),
        _history_view(user_history.request_history, limits, [rows, request]),
    ]


def _history_view(function: Callable[..., Any], limits: user_history.Limits, sources: list[Any]) -> Any:
    def transform(inputs: dict[str, Any]) -> Any:
        return function(inputs, limits)

    # Feast runs the text, and falls back on the pickled function only if that fails.
    text = f"def transform(inputs):\n    return {function.__name__}(inputs, {limits!r})\n"
    lists = {"clicks": Array(String), "click_triggers": Array(String), "click_times": Array(UnixTimestamp)}
    return OnDemandFeatureView(
        name=function.__name__,
        description=function.__doc__ or "",
        sources=sources,
        schema=_fields({"trigger_id": String, **lists}),
        mode="python",
        udf=transform,
        udf_string=f"{inspect.getsource(user_history)}\n\n{text}",
    )


def _view(
    name: str,
    description: str,
    keys: list[str],
    columns: dict[str, Any],
    files: Location | None,
    *,
    online: bool,
) -> FeatureView:
    return FeatureView(
        name=name,
        description=description,
        entities=list(map(_entity, keys)),
        schema=_fields(dict.fromkeys(keys, String) | columns),
        source=files
        and FileSource(name=f"{name}_files", path=(files / "*.parquet").url, timestamp_field=TIME),
        online=online,
    )


def _entity(join_key: str) -> Entity:
    return Entity(name=join_key.removesuffix("_id"), join_keys=[join_key], value_type=ValueType.STRING)


def _fields(types: dict[str, Any]) -> list[Field]:
    return [Field(name=name, dtype=dtype) for name, dtype in types.items()]

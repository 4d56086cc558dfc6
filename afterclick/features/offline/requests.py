"""A partition's events as requests, their candidates and a timeline, with triggers resolved."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.schema import ALL_SPLITS, ASSEMBLED_EVENTS
from afterclick.features.history.activity import CLICK, derived_triggers
from afterclick.features.history.timeline import KNOWN_AT, Runs, timeline_query
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.offline.logins import by_history, history_keys, with_history_ids
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query

_REQUESTS = """
    SELECT row_number() OVER (ORDER BY split, time, request_id) - 1 AS request, * FROM (
        SELECT request_id, min(user_id) AS user_id, min(customer_id) AS customer_id,
               min(trigger_id) AS trigger_id,
               epoch_us(coalesce(min(requested_at), min(timestamp))) AS time,
               bool_or(sampled) AS is_sampled, count(*) AS size, min(split) AS split, {context}
        FROM events WHERE event = 'impression' AND split >= 0 GROUP BY request_id
    ) ORDER BY request
"""
_CANDIDATES = f"""
    SELECT request, item_id, clicked, purchased, events.split = {len(ALL_SPLITS)} AS set_aside
    FROM events JOIN requests USING (request_id)
    WHERE event = 'impression' AND events.split >= 0 ORDER BY ALL
"""
# An event cannot be known before its own request, even where a file's clocks say so.
# The server knew no trigger for an event without one of its request ids, so that takes none here either.
_TIMELINE = timeline_query(
    f"""
    SELECT event, events.user_id, events.customer_id, item_id, request_id, events.trigger_id, sampled,
           epoch_us(timestamp) AS time, greatest({KNOWN_AT}, requests.time) AS known_at,
           CASE WHEN received_at IS NULL OR requested_at IS NOT NULL THEN request END AS request
    FROM events LEFT JOIN requests USING (request_id)""",
    "request",
    "customer_id",
)


class Tables(NamedTuple):
    requests: pa.Table  # by split and time; `request` is the row number
    candidates: pa.Table  # in the order of their requests
    timeline: pa.Table  # the events that really happened, by visitor, as the aggregates count them
    histories: pa.Table  # the same by history id, as requests read them
    parts: pa.Table  # those of devices with logins, by whose they are
    logins: pa.Table


def take_apart(events: pa.Table, spec: FeatureSpec) -> Tables:
    return _with_triggers(_split(events, spec), spec)


def with_numbered_context(events: pa.Table, spec: FeatureSpec) -> pa.Table:
    """The assembled columns, then context_0, context_1, …, so that no name from a config reaches SQL."""
    missing = pa.nulls(len(events), pa.string())  # an older model may name a column that the log lacks
    named = [events[name] if name in events.column_names else missing for name in spec.context]
    events = events.select(ASSEMBLED_EVENTS.names)
    for i, values in enumerate(named):
        events = events.append_column(f"context_{i}", values)
    return events


def _split(events: pa.Table, spec: FeatureSpec) -> Tables:
    has_customers = "customer_id" in events.column_names
    customer_ids = events["customer_id"] if has_customers else pa.nulls(len(events), pa.string())
    events = with_numbered_context(events, spec).append_column("customer_id", customer_ids)
    context = ", ".join(f"min(context_{i}) AS context_{i}" for i in range(len(spec.context)))
    requests = query(_REQUESTS.format(context=context), events=events)
    candidates, timeline = (query(sql, events=events, requests=requests) for sql in (_CANDIDATES, _TIMELINE))
    histories, parts, logins = by_history(timeline, events)
    return Tables(with_history_ids(requests, logins), candidates, timeline, histories, parts, logins)


def keeping(requests: pa.Table, candidates: pa.Table, chosen: Array) -> tuple[pa.Table, pa.Table]:
    """These tables with only the chosen candidates, and without the requests that have none left."""
    if chosen.all():
        return requests, candidates
    candidates = candidates.filter(chosen)
    kept, numbers, sizes = np.unique(
        candidates["request"].to_numpy(), return_inverse=True, return_counts=True
    )
    return (
        requests.take(kept).drop_columns(["request", "size"]).append_column("size", [sizes]),
        candidates.drop_columns("request").append_column("request", [numbers]),
    )


def triggers_of(requests: pa.Table, timeline: pa.Table, spec: FeatureSpec) -> pa.ChunkedArray:
    """Each request's trigger as logged, else as derived from its history."""
    runs = Runs.of(timeline)
    time, known_at = frozen(timeline["time"].to_numpy()), frozen(timeline["known_at"].to_numpy())
    users, instants = runs.users(history_keys(requests)), frozen(requests["time"].to_numpy())
    found = derived_triggers(
        runs.starts, time, known_at, users, instants, spec.trigger_window, spec.cart_triggers
    )
    return pc.coalesce(requests["trigger_id"], timeline["item_id"].take(pa.array(found, mask=found < 0)))


def _with_triggers(tables: Tables, spec: FeatureSpec) -> Tables:
    """Impressions and clicks take the trigger of their request."""
    triggers = triggers_of(tables.requests, tables.histories, spec)

    def inheriting(timeline: pa.Table) -> pa.Table:
        inherited = pc.coalesce(triggers.take(timeline["request"]), timeline["trigger_id"])
        inherited = pc.if_else(pc.less_equal(timeline["kind"], CLICK), inherited, None)
        return timeline.drop_columns(["trigger_id", "request"]).append_column("trigger_id", inherited)

    timeline = inheriting(tables.timeline)
    histories = inheriting(tables.histories) if len(tables.logins) else timeline
    return tables._replace(
        requests=tables.requests.drop_columns("trigger_id").append_column("trigger_id", triggers),
        timeline=timeline,
        histories=histories.drop_columns("customer_id"),
        parts=inheriting(tables.parts).drop_columns("customer_id"),
    )

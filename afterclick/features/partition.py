"""The two passes over one partition of a log: count its events, then compute its requests' features."""

from dataclasses import dataclass, replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.log import Log
from afterclick.data.schema import PARTS
from afterclick.features.activity import CLICK, Requests, latest_clicks
from afterclick.features.catalogue import Catalogue
from afterclick.features.compiled import frozen
from afterclick.features.compute import compute_features
from afterclick.features.crowd import Crowd
from afterclick.features.dataset import Layout, Shard
from afterclick.features.deltas import crowd_deltas
from afterclick.features.keys import column_keys
from afterclick.features.sources import read_user_events, write_user_events
from afterclick.features.spec import FeatureSpec
from afterclick.features.timeline import KIND, KNOWN_AT, ORDER, Runs, activity_of
from afterclick.storage import Location


@dataclass(frozen=True)
class PartitionJob:
    """Its methods take one partition each, and may run on other machines."""

    log: Log
    spec: FeatureSpec
    layout: Layout
    parts: tuple[str, ...]

    def count(self, partition: Location) -> int:
        """Write its requests, events and crowd deltas. Returns its last instant."""
        name = _name(partition)
        requests, candidates, timeline = _split(partition.read_parquet(), self.spec)
        runs = Runs.of(timeline)
        requests, timeline = _resolve_triggers(requests, timeline, runs, self.spec)
        (self.layout.scratch / "requests" / name).write_arrow(requests)
        (self.layout.scratch / "candidates" / name).write_arrow(candidates)
        write_user_events(self.layout.sources, name, timeline)

        activity = activity_of(timeline, runs, Catalogue(self.log.items()), self.spec)
        for view, deltas in crowd_deltas(
            activity, runs, timeline["answered"].to_numpy(), refresh=self.spec.refresh
        ):
            (self.layout.scratch / view / name).write_arrow(deltas)
        return int(activity.known_at.max(initial=self.log.summary.last))

    def compute(self, partition: Location) -> list[Shard]:
        name, spec = _name(partition), self.spec
        catalogue, crowd = Catalogue(self.log.items()), Crowd.load(self.layout.crowd_history)
        timeline = read_user_events(self.layout.sources, name)
        runs = Runs.of(timeline)
        activity = activity_of(timeline, runs, catalogue, spec)
        all_requests = (self.layout.scratch / "requests" / name).read_arrow()
        all_candidates = (self.layout.scratch / "candidates" / name).read_arrow()
        shards = []
        for part in self.parts:
            chosen = all_requests["part"].to_numpy() == PARTS.index(part)
            if not chosen.any():
                continue
            table = all_requests.filter(chosen)
            candidates = all_candidates.filter(chosen[all_candidates["request"].to_numpy()])
            user_keys, time = column_keys(table["user_id"]), frozen(table["time"].to_numpy())
            requests = Requests(
                user=runs.users(user_keys),
                time=time,
                counts_as_of=frozen(spec.counts_as_of(time)),  # type: ignore[arg-type]
                triggers=catalogue.describe(column_keys(table["trigger_id"]), spec.attribute),
                starts=frozen(np.concatenate([[0], np.cumsum(table["size"].to_numpy())])),
                candidates=catalogue.describe(column_keys(candidates["item_id"]), spec.attribute),
            )
            context = np.column_stack([column_keys(table[f"context_{i}"]) for i in range(len(spec.context))])
            features = compute_features(spec, crowd, activity, requests, user_keys=user_keys, context=context)
            labels = {label: candidates[label].to_numpy() for label in ("clicked", "purchased")}
            ids = all_requests.select(["request_id", "user_id"]).take(candidates["request"])
            shard = Shard(self.layout.shard(part, name), part, len(table), len(candidates))
            shard.save(replace(features, **labels), ids.append_column("item_id", candidates["item_id"]))
            shards.append(shard)
        return shards


def _name(partition: Location) -> str:
    return partition.name.removesuffix(".parquet")


def _split(events: pa.Table, spec: FeatureSpec) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Requests in time order, their candidates, and the timeline of real events."""
    for i, column in enumerate(spec.context):
        # Under names of our own, so that no name from a config reaches SQL.
        values = events[column] if column in events.column_names else pa.nulls(len(events), pa.string())
        events = events.append_column(f"context_{i}", values)
    context = ", ".join(f"min(context_{i}) AS context_{i}" for i in range(len(spec.context)))
    with duckdb.connect() as connection:
        connection.register("events", events)
        connection.sql(f"""
            CREATE TABLE requests AS
            SELECT row_number() OVER (ORDER BY time, request_id) - 1 AS request, * FROM (
                SELECT request_id, min(user_id) AS user_id, min(trigger_id) AS trigger_id, min(part) AS part,
                       epoch_us(coalesce(min(requested_at), min(timestamp))) AS time,
                       bool_or(sampled) AS is_sampled, count(*) AS size, {context}
                FROM events WHERE event = 'impression' AND part >= 0 GROUP BY request_id
            )
        """)
        requests = connection.sql("FROM requests ORDER BY request").to_arrow_table()
        candidates = connection.sql("""
            SELECT request, item_id, clicked, purchased FROM events JOIN requests USING (request_id)
            WHERE event = 'impression' AND events.part >= 0 ORDER BY ALL
        """).to_arrow_table()
        # An event cannot be known before its own request, even where a file's clocks say so.
        timeline = connection.sql(f"""
            FROM (
                SELECT events.user_id, {KIND} AS kind, item_id, events.trigger_id, epoch_us(timestamp) AS time,
                       greatest({KNOWN_AT}, requests.time) AS known_at, request,
                       events.request_id IS NOT NULL AND is_sampled IS NOT true AS answered
                FROM events LEFT JOIN requests USING (request_id)
                WHERE NOT (sampled AND event = 'impression')
            ) ORDER BY {ORDER}, request
        """).to_arrow_table()
    return requests, candidates, timeline


def _resolve_triggers(
    requests: pa.Table, timeline: pa.Table, runs: Runs, spec: FeatureSpec
) -> tuple[pa.Table, pa.Table]:
    """Derive the triggers that were not logged, and give each request's to its impressions and clicks."""
    time, known_at = frozen(timeline["time"].to_numpy()), frozen(timeline["known_at"].to_numpy())
    users, instants = runs.users(column_keys(requests["user_id"])), frozen(requests["time"].to_numpy())
    clicks = latest_clicks(runs.starts, time, known_at, users, instants, spec.trigger_window)
    triggers = pc.coalesce(
        requests["trigger_id"], timeline["item_id"].take(pa.array(clicks, mask=clicks < 0))
    )
    inherited = pc.coalesce(triggers.take(timeline["request"]), timeline["trigger_id"])
    inherited = pc.if_else(pc.less_equal(timeline["kind"], CLICK), inherited, None)
    return (
        requests.drop_columns("trigger_id").append_column("trigger_id", triggers),
        timeline.drop_columns(["trigger_id", "request"]).append_column("trigger_id", inherited),
    )

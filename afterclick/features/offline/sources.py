"""A data set's Feast sources: Parquet files, by the shop's own ids, for a point-in-time join."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from afterclick.data.column_types import as_type
from afterclick.data.schema import INSTANT
from afterclick.features.aggregates.count_table import CountTable
from afterclick.features.aggregates.views import TIME, AggregateView
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.history.activity import CLICK
from afterclick.features.history.timeline import packed_ids
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.native.search import look_up
from afterclick.features.spec import FeatureSpec
from afterclick.storage import Location

USER_EVENTS, USER_CLICKS = "user_events", "user_clicks"  # folders; each aggregate view has one too
USER, ROW = "user_id", "row"

# Before any instant that a join asks for, and before any that `feast materialize` would copy online.
_ALWAYS = datetime(1900, 1, 1, tzinfo=UTC)
_ROW_KINDS = 4  # that the header of the shortest online row has
_ROWS_PER_GROUP = 1 << 20


def write_user_events(sources: Location, partition: str, timeline: pa.Table) -> None:
    dated = timeline.append_column(TIME, timeline["known_at"].cast(INSTANT)).drop_columns("known_at")
    (sources / USER_EVENTS / f"{partition}.parquet").write_parquet(dated)


def read_user_events(sources: Location, partition: str) -> pa.Table:
    table = (sources / USER_EVENTS / f"{partition}.parquet").read_parquet()
    return table.append_column("known_at", table[TIME].cast(INSTANT).cast(pa.int64())).drop_columns(TIME)


def write_user_clicks(sources: Location, partition: str, timeline: pa.Table) -> None:
    """All of each user's clicks, packed as `History.to_bytes` packs the latest.

    Whoever reads a row cuts it at their instant, as serving does. A row for each click would be far larger.
    """
    clicks = timeline.filter((pc.field("kind") == CLICK) & pc.field(USER).is_valid())
    users = pc.run_end_encode(clicks[USER].combine_chunks())
    edges = np.concatenate([[0], users.run_ends.to_numpy()])
    ids = packed_ids(
        pa.table({"item_id": clicks["item_id"], "trigger_id": clicks["trigger_id"].fill_null("")}), edges
    )
    header = np.zeros((len(ids), 1 + 2 * _ROW_KINDS), np.int64)
    header[:, 1 + CLICK], header[:, 1 + _ROW_KINDS + CLICK] = np.diff(edges), pc.binary_length(ids)
    parts = (
        _as_bytes(header, np.arange(len(ids) + 1) * header.shape[1]),
        ids,
        *(_as_bytes(clicks[name].to_numpy(), edges) for name in ("known_at", "time")),
    )
    rows = {USER: users.values, ROW: pc.binary_join_element_wise(*parts, b"")}
    dated = pa.table(rows | {TIME: pa.repeat(pa.scalar(_ALWAYS, INSTANT), len(ids))})
    (sources / USER_CLICKS / f"{partition}.parquet").write_parquet(dated)


def _as_bytes(numbers: Array, edges: Array) -> pa.Array:
    """The bytes of each run of numbers."""
    buffers = [(edges * numbers.itemsize).astype(np.int32), np.ascontiguousarray(numbers).ravel()]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, [None, *map(pa.py_buffer, buffers)])


class KeyIds:
    """From the keys in the aggregates back to the ids and attributes of a catalogue."""

    def __init__(self, catalogue: Catalogue, spec: FeatureSpec) -> None:
        self._columns = {}
        for name, column in {"item_id": "item_id", "attribute": spec.attribute, "brand": "brand"}.items():
            table = catalogue.table
            newest = table[column] if column in table.column_names else pa.nulls(len(table))
            earlier = catalogue.history.earlier_text(column)
            every = np.concatenate([catalogue.attribute_keys(column)[RESERVED_ROWS:], column_keys(earlier)])
            keys, places = np.unique(every, return_index=True)
            ids = pa.concat_arrays([*as_type(newest, "text").chunks, earlier]).take(places)
            self._columns[name] = frozen(keys), ids

    def find(self, join_key: str, keys: Array) -> tuple[pa.Array, Array]:
        """The ids that this join key can have, and each key's place among them: -1 for ANY."""
        known, ids = self._columns[join_key.removeprefix("source_")]
        return ids, look_up(known, frozen(np.arange(len(known))), frozen(keys), -1, -1)


def write_aggregate_view(
    sources: Location, view: AggregateView, table: CountTable, ids: KeyIds, spec: FeatureSpec
) -> None:
    """A row for each change, dated by when requests first see it. Totals over all ids are left out."""
    found = {view.target: ids.find(view.target, table.targets)}  # each pair's
    if view.source:
        names, places = ids.find(view.source, table.sources)
        found = {view.source: (names, np.repeat(places, np.diff(table.source_starts))), **found}
    has_ids = np.logical_and.reduce([places >= 0 for _, places in found.values()])
    pair_of_entry = np.repeat(np.arange(len(has_ids)), np.diff(table.target_starts))

    types = {**dict.fromkeys(found, pa.string()), TIME: INSTANT, **dict.fromkeys(view.columns, pa.int64())}
    schema, file = pa.schema(types), sources / view.name / "totals.parquet"
    with file.writing() as stream, pq.ParquetWriter(stream, schema) as writer:
        for start in range(0, len(pair_of_entry), _ROWS_PER_GROUP):
            entries = start + np.flatnonzero(has_ids[pair_of_entry[start : start + _ROWS_PER_GROUP]])
            columns = [names.take(places[pair_of_entry[entries]]) for names, places in found.values()]
            columns += [pa.array(table.times[entries] + spec.grace, INSTANT), *table.totals[entries].T]
            writer.write_table(pa.table(columns, schema=schema))

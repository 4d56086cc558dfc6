"""A table of some users' events, sorted and indexed for the kernels."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.counting import shows
from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.data.quoting import one_of
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.activity import CLICK, KEPT, KINDS, PURCHASE, Activity
from afterclick.features.history.purchases import latest_purchases, purchases_of
from afterclick.features.history.row import END_OF_ID, History
from afterclick.features.keys import NO_KEY, column_keys
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.native.search import look_up
from afterclick.features.spec import FeatureSpec
from afterclick.storage import Location

# Columns of a timeline, as SQL over the columns of an events table.
_KIND = f"(list_position({list(HISTORY_KINDS)}, event) - 1)::TINYINT"
KNOWN_AT = "epoch_us(greatest(timestamp, received_at))"


def timeline_query(events: str, *columns: str) -> str:
    """SQL for the sorted timeline of a query's events of the kinds with a history, and further columns.

    The events have event, user_id, item_id, request_id, trigger_id, sampled, time and known_at.
    `counted_at` is when an event may enter the aggregates. A click in a request waits for its impression,
    and without one it is null.
    """
    more = "".join(f", {name}" for name in columns)
    return f"""
        WITH happened AS NOT MATERIALIZED (
            SELECT * REPLACE (coalesce(user_id, '') AS user_id) FROM ({events})
            WHERE event IN {one_of(HISTORY_KINDS)}
        ), clicks AS (
            FROM happened WHERE event = 'click'
        ), shown AS (
            SELECT event, user_id, request_id, item_id, min(known_at) AS known_at, bool_or(sampled) AS sampled
            FROM happened SEMI JOIN clicks ON {shows("happened", "clicks")} GROUP BY ALL
        )
        SELECT nullif(user_id, '') AS user_id, {_KIND} AS kind, item_id, trigger_id, time, known_at,
            counted_at, is_attributed{more}
        FROM (
            SELECT *, known_at AS counted_at, false AS is_attributed FROM happened
            WHERE event <> 'click' AND NOT (sampled AND event = 'impression')
            UNION ALL
            SELECT clicks.*, CASE WHEN clicks.request_id IS NULL OR shown.known_at IS NOT NULL
                THEN greatest(clicks.known_at, shown.known_at) END, shown.sampled IS false
            FROM clicks LEFT JOIN shown ON {shows("shown", "clicks")}
        ) ORDER BY 1, kind, known_at, time, item_id{more}"""


@dataclass(frozen=True)
class Runs:
    """Where each user's events of each kind lie in a sorted timeline."""

    user_keys: Array
    starts: Array

    @classmethod
    def of(cls, timeline: pa.Table) -> Self:
        keys = column_keys(timeline["user_id"])
        is_first = np.diff(keys, prepend=-1) != 0
        run = (np.cumsum(is_first) - 1) * KINDS + timeline["kind"].to_numpy()
        lengths = np.bincount(run, minlength=KINDS * int(is_first.sum()))
        return cls(frozen(keys[is_first]), frozen(np.concatenate([[0], np.cumsum(lengths)])))

    def users(self, keys: Array) -> Array:
        """Each user's index, or -1. Anonymous visitors share no history."""
        order = np.argsort(self.user_keys)
        return frozen(look_up(frozen(self.user_keys[order]), frozen(order), keys, -1, -1))


@dataclass(frozen=True)
class Timeline:
    """The table with keys for its ids, which is all that counts and features need of it."""

    runs: Runs
    time: Array
    known_at: Array
    item_keys: Array
    trigger_keys: Array

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        instants = (frozen(table[name].to_numpy()) for name in ("time", "known_at"))
        return cls(
            Runs.of(table), *instants, *(column_keys(table[name]) for name in ("item_id", "trigger_id"))
        )

    def activity(self, catalogue: Catalogue, spec: FeatureSpec) -> Activity:
        return Activity(
            starts=self.runs.starts,
            forgotten=frozen(np.zeros(len(self.runs.starts))),
            time=self.time,
            known_at=self.known_at,
            items=catalogue.describe(self.item_keys, spec.attribute),
            triggers=catalogue.describe(self.trigger_keys, spec.attribute),
        )

    def save(self, location: Location) -> None:
        arrays = vars(self.runs) | {name: array for name, array in vars(self).items() if name != "runs"}
        with location.writing() as stream:
            write_arrays(stream, arrays, {})

    @classmethod
    def load(cls, location: Location) -> Self:
        arrays, _ = read_arrays(location.read_buffer())
        return cls(Runs(arrays.pop("user_keys"), arrays.pop("starts")), **arrays)


def histories_of(timeline: pa.Table, users_per_batch: int) -> Iterator[dict[str, History]]:
    """The online row of every user in a sorted timeline."""
    runs = Runs.of(timeline)
    totals = np.diff(runs.starts).reshape(-1, KINDS)
    kinds = timeline["kind"].to_numpy()
    from_end = np.repeat(runs.starts[1:], totals.ravel()) - np.arange(len(timeline))
    triggers = pc.if_else(kinds == CLICK, timeline["trigger_id"], "").fill_null("")
    rows = timeline.select(["known_at", "time", "item_id", "user_id"]).add_column(3, "trigger_id", triggers)
    rows = rows.filter(from_end <= np.array(KEPT)[kinds])
    starts = np.concatenate([[0], np.cumsum(np.minimum(totals, KEPT))])
    for first in range(0, len(totals), users_per_batch):
        edges = starts[first * KINDS : (first + users_per_batch) * KINDS + 1]
        batch, edges = rows.slice(edges[0], edges[-1] - edges[0]), edges - edges[0]
        known, times = (array("q", column.to_numpy().tobytes()) for column in batch.columns[:2])
        ids = packed_ids(batch, edges).to_pylist()
        user_ids = batch["user_id"].take(edges[:-1:KINDS]).to_pylist()
        spans = (slice(*ends) for ends in pairwise(edges[::KINDS].tolist()))
        yield {
            user_id: History(
                known[span],
                times[span],
                ids[n * KINDS : (n + 1) * KINDS],
                totals[first + n].tolist(),
                all_purchases=_all_purchases(timeline, runs, first + n),
            )
            for n, (user_id, span) in enumerate(zip(user_ids, spans, strict=True))
            if runs.user_keys[first + n] != NO_KEY
        }


def _all_purchases(timeline: pa.Table, runs: Runs, user: int) -> bytes:
    start, stop = runs.starts[user * KINDS + PURCHASE], runs.starts[user * KINDS + PURCHASE + 1]
    if stop - start <= KEPT[PURCHASE]:
        return b""
    item_ids, times = timeline["item_id"][start:stop], timeline["time"][start:stop]
    return latest_purchases(purchases_of(column_keys(item_ids), times.to_numpy()))


def packed_ids(events: pa.Table, edges: Array) -> pa.Array:
    """The ids of each run of events, as a History holds them."""
    items, triggers = (events[name].cast(pa.binary()) for name in ("item_id", "trigger_id"))
    pairs = pc.binary_join_element_wise(items, triggers, b"", END_OF_ID).combine_chunks()
    return pc.binary_join(pa.ListArray.from_arrays(edges, pairs), b"")

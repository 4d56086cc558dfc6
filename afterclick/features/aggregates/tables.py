"""Everything counted across users, as arrays that a replica can hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from afterclick.clock import DAY
from afterclick.features.aggregates.count_table import CountTable
from afterclick.features.aggregates.deltas import aggregate_deltas
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.merge import combined, count_table, subtracted
from afterclick.features.aggregates.running_totals import running_totals
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, SOURCE, TARGET, TIME, Views
from afterclick.features.catalogue import Catalogue
from afterclick.features.facts import LONG_WINDOWS, WINDOWS
from afterclick.features.history.timeline import KNOWN_AT, Timeline, timeline_query
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query
from afterclick.storage import Location

_WINDOWED = "item_stats"  # read over recent windows, and its first entry gives an item's age
_TIMELINE = timeline_query(
    f"SELECT *, false AS sampled, epoch_us(timestamp) AS time, {KNOWN_AT} AS known_at FROM events"
)


@dataclass(frozen=True, eq=False)
class Aggregates:
    tables: Mapping[str, CountTable]  # by view
    until: int  # the server's events are counted up to this instant; a log's files may go on later

    @classmethod
    def empty(cls, until: int) -> Self:
        nothing = pa.array([], pa.int64())
        tables = {
            view.name: count_table(pa.table(dict.fromkeys((SOURCE, TARGET, TIME, *view.columns), nothing)))
            for view in AGGREGATE_VIEWS
        }
        return cls(tables, until)

    def counts_as_of(self, instant: int, spec: FeatureSpec) -> int:
        """As the spec says, unless the refresh is behind: then recent windows end where the counts do."""
        return min(spec.counts_as_of(instant), max(self.until // spec.refresh * spec.refresh, self._newest))

    @cached_property
    def views(self) -> Any:
        return Views(**self.tables)

    @cached_property
    def _newest(self) -> int:
        return int(self.tables["item_stats"].times.max(initial=0))

    def save(self, location: Location) -> None:
        arrays = {
            f"{name}.{part}": array
            for name, table in self.tables.items()
            for part, array in table._asdict().items()
        }
        with location.writing() as stream:
            write_arrays(stream, arrays, {"until": self.until})

    @classmethod
    def load(cls, location: Location) -> Self:
        arrays, header = read_arrays(location.read_buffer())
        tables = {
            view.name: CountTable(*(frozen(arrays[f"{view.name}.{part}"]) for part in CountTable._fields))
            for view in AGGREGATE_VIEWS
        }
        return cls(tables, header["until"])

    def advanced(
        self, events: pa.Table, earlier: CountedEvents, catalogue: Catalogue, spec: FeatureSpec, until: int
    ) -> tuple["Aggregates", CountedEvents]:
        """These counts with the events that come to count in [self.until, until), and those that did.

        `events` also holds the earlier impression or click of any that needs one. `earlier` is all that these
        counts hold of the same users.
        """
        table = query(_TIMELINE, events=events)
        new = CountedEvents.of(Timeline.of(table), table, since=self.until)
        counted, is_new = earlier.admitting(new.take(new.counted_at < until))
        return self._plus(_tables(counted, is_new, catalogue, spec), spec, until), counted.take(is_new)

    def without(self, events: CountedEvents, catalogue: Catalogue, spec: FeatureSpec) -> "Aggregates":
        """These counts less all that they hold of some users."""
        theirs = _tables(events, np.ones(events.size, bool), catalogue, spec)
        tables = {v.name: subtracted(self.tables[v.name], theirs[v.name], v.columns) for v in AGGREGATE_VIEWS}
        return Aggregates(tables, self.until)

    def compacted(self, spec: FeatureSpec) -> "Aggregates":
        """Only what requests from now on can ask for."""
        return self._plus(Aggregates.empty(self.until).tables, spec, self.until)

    def _plus(self, added: Mapping[str, CountTable], spec: FeatureSpec, until: int) -> "Aggregates":
        oldest_request = spec.counts_as_of(until) - spec.refresh
        tables = {
            name: combined(table, added[name], oldest_request)
            for name, table in self.tables.items()
            if name != _WINDOWED
        }
        horizon, daily_from = oldest_request - max(WINDOWS), oldest_request // DAY * DAY - max(LONG_WINDOWS)
        tables[_WINDOWED] = combined(self.tables[_WINDOWED], added[_WINDOWED], horizon, daily_from=daily_from)
        return Aggregates(tables, until)


def _tables(
    events: CountedEvents, is_new: Array, catalogue: Catalogue, spec: FeatureSpec
) -> dict[str, CountTable]:
    deltas = aggregate_deltas(events, is_new, catalogue, spec)
    return {name: count_table(running_totals(added)) for name, added in deltas}

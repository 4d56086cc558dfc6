"""Everything counted across users, as arrays that a replica can hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa

from afterclick.feature_repo.layout import CROWD_VIEWS, SOURCE, TARGET, TIME
from afterclick.features.activity import CLICK
from afterclick.features.arrays import read_arrays, write_arrays
from afterclick.features.catalogue import Catalogue
from afterclick.features.compiled import frozen
from afterclick.features.counts import CountTable, Views
from afterclick.features.deltas import crowd_deltas
from afterclick.features.history import History
from afterclick.features.names import WINDOWS
from afterclick.features.running import running_totals
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query
from afterclick.features.timeline import KIND, KNOWN_AT, ORDER, Timeline
from afterclick.features.totals import combined, count_table
from afterclick.storage import Location

_WINDOWED = "item_stats"  # read over recent windows, and its first entry gives an item's age
_EARLIER = pa.schema(
    {"user_id": pa.string(), "item_id": pa.string(), "time": pa.int64(), "known_at": pa.int64()}
)


@dataclass(frozen=True, eq=False)
class Crowd:
    tables: Mapping[str, CountTable]  # by view
    until: int  # the server's events are counted up to this instant; a log's files may go on later

    @classmethod
    def empty(cls, until: int) -> Self:
        nothing = pa.array([], pa.int64())
        tables = {
            name: count_table(pa.table(dict.fromkeys((SOURCE, TARGET, TIME, *columns), nothing)))
            for name, columns, _ in CROWD_VIEWS
        }
        return cls(tables, until)

    def counts_as_of(self, instant: int, spec: FeatureSpec) -> int:
        """As the spec says, unless the refresh is behind: then recent windows end where the counts do."""
        return min(spec.counts_as_of(instant), max(self.until // spec.refresh * spec.refresh, self._newest))

    @cached_property
    def views(self) -> Views:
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
            for view in CROWD_VIEWS
        }
        return cls(tables, header["until"])

    def advanced(
        self,
        events: pa.Table,
        earlier: Mapping[str, History],
        catalogue: Catalogue,
        spec: FeatureSpec,
        until: int,
    ) -> "Crowd":
        """These counts with the events known in [self.until, until) added, given their users' online rows."""
        clicks = [
            {
                "user_id": user_id,
                "item_id": click.item_id,
                "time": click.timestamp,
                "known_at": click.known_at,
            }
            for user_id, history in earlier.items()
            for click in history.events("click")
            if click.known_at < self.until
        ]
        sql = f"""
            SELECT user_id, {KIND} AS kind, item_id, trigger_id, epoch_us(timestamp) AS time,
                   {KNOWN_AT} AS known_at, request_id IS NOT NULL AS answered
            FROM events WHERE known_at >= {self.until:d} AND known_at < {until:d}
            UNION ALL BY NAME SELECT *, {CLICK} AS kind, false AS answered FROM clicks
            ORDER BY {ORDER}
        """
        table = query(sql, events=events, clicks=pa.Table.from_pylist(clicks, _EARLIER))
        added = crowd_deltas(
            Timeline.of(table), table["answered"].to_numpy(), catalogue, spec, since=self.until
        )
        tables = {name: count_table(running_totals(deltas)) for name, deltas in added}
        return self._plus(tables, spec, until)

    def compacted(self, spec: FeatureSpec) -> "Crowd":
        """Only what requests from now on can ask for."""
        return self._plus(Crowd.empty(self.until).tables, spec, self.until)

    def _plus(self, added: Mapping[str, CountTable], spec: FeatureSpec, until: int) -> "Crowd":
        oldest_request = spec.counts_as_of(until) - spec.refresh
        tables = {}
        for name, table in self.tables.items():
            horizon = oldest_request - (max(WINDOWS.values()) if name == _WINDOWED else 0)
            tables[name] = combined(table, added[name], horizon, keep_first=name == _WINDOWED)
        return Crowd(tables, until)

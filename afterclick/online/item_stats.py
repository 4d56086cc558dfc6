"""Items' totals in Feast's online store, for those who read them there. Ranking reads the snapshot itself.

Writing a row is slow, so only those that changed are written. A file holds what was written last, and a
marker row says that the store still has it: the store loses the marker when it loses rows.
"""

import numpy as np
import pyarrow as pa
from feast.protos.feast.types.Value_pb2 import Value
from sqlalchemy import Engine

from afterclick.db.locks import holding
from afterclick.deployment.published import PUBLISHED, AggregatesFile, Published
from afterclick.feature_repo.store import OnlineView
from afterclick.feature_repo.views import ITEM_STATS, aggregate_view
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.keys import key_of
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.native.search import look_up
from afterclick.online.publishing import SnapshotFiles
from afterclick.online.snapshots import Snapshots
from afterclick.settings import Settings
from afterclick.storage import Location

ITEMS_PER_WRITE = 250  # on SQLite, events wait for each write

_LOCK = "item stats"
_MARKER = "\0written"  # no item's id can hold a NUL
_COLUMNS = ITEM_STATS.columns


class OnlineItemStats:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._files = SnapshotFiles(settings)
        self._rows = OnlineView(settings, aggregate_view(ITEM_STATS))
        self._written = Location(settings.storage_url) / "online" / "item_stats.arrow"

    def update(self, catalogue: Catalogue | None = None) -> None:
        """Bring the store up to the newest published counts. `catalogue` saves loading the live one."""
        with holding(self._engine, _LOCK):
            published = self._published()
            if file := self._due(published):
                catalogue = catalogue or Catalogue(self._files.load_items(published["catalogue"]))
                self._write(file, self._files.load_aggregates(file), catalogue)

    def follow(self, snapshots: Snapshots) -> None:
        """The same from a replica's memory, unless it has yet to load those counts or another is writing."""
        with holding(self._engine, _LOCK, wait=False) as held:
            if held and (file := self._due(self._published())) and (aggregates := snapshots.loaded(file)):
                self._write(file, aggregates, snapshots.catalogue)

    def _published(self) -> Published:
        with self._engine.connect() as connection:
            return PUBLISHED.get(connection)

    def _due(self, published: Published) -> AggregatesFile | None:
        newest = max(
            published["crowds"].values(),
            key=lambda versions: (versions["latest"]["until"], versions["base"]["until"]),
            default=None,
        )
        return newest["latest"] if newest and self._marker() != key_of(newest["latest"]["name"]) else None

    def _write(self, file: AggregatesFile, aggregates: Aggregates, catalogue: Catalogue) -> None:
        new, marker = _latest_totals(aggregates, catalogue), key_of(file["name"])
        changes = new
        if self._written.exists():
            old = self._written.read_arrow()
            changes = _changes(old, new, is_stored=int(old.schema.metadata[b"marker"]) == self._marker())
        self._set_marker(-marker)  # until the end, the store matches no file
        # In the order of their ids, SQLite takes them twice as fast.
        for batch in changes.select(["item_id", *_COLUMNS]).sort_by("item_id").to_batches(ITEMS_PER_WRITE):
            self._rows.write(
                (item_id, {name: Value(int64_val=n) for name, n in zip(_COLUMNS, totals, strict=True)})
                for item_id, *totals in zip(*batch.to_pydict().values(), strict=True)
            )
        self._written.write_arrow(new.replace_schema_metadata({"marker": str(marker)}))
        if self._marker() == -marker:  # or else the store lost rows meanwhile
            self._set_marker(marker)

    def _marker(self) -> int:
        (row,) = self._rows.read([_MARKER])
        return int(row[_COLUMNS[0]].int64_val) if row else 0

    def _set_marker(self, marker: int) -> None:
        self._rows.write([(_MARKER, {_COLUMNS[0]: Value(int64_val=marker)})])


def _latest_totals(aggregates: Aggregates, catalogue: Catalogue) -> pa.Table:
    """In the order of their keys, and without the whole shop's."""
    table = aggregates.tables[ITEM_STATS.name]
    rows = catalogue.rows_of_keys(table.targets) - RESERVED_ROWS
    is_item = rows >= 0
    totals = table.totals[table.target_starts[1:][is_item] - 1]
    item_ids = catalogue.table["item_id"].take(rows[is_item]).cast(pa.string())
    return pa.table([table.targets[is_item], item_ids, *totals.T], ["key", "item_id", *_COLUMNS])


def _changes(old: pa.Table, new: pa.Table, *, is_stored: bool) -> pa.Table:
    """The rows to write. An item that is no longer counted gets zeros, as Feast cannot delete its row."""
    places = look_up(
        frozen(old["key"].to_numpy()), frozen(np.arange(len(old))), frozen(new["key"].to_numpy()), -1, -1
    )
    was_there = places >= 0
    is_same, is_gone = np.zeros(len(new), bool), np.ones(len(old), bool)
    is_gone[places[was_there]] = False
    if is_stored:
        is_same[was_there] = (_totals(old)[places[was_there]] == _totals(new)[was_there]).all(axis=1)
    gone = old.filter(is_gone)
    zeros = pa.table([gone["key"], gone["item_id"], *np.zeros_like(_totals(gone)).T], new.column_names)
    return pa.concat_tables([new.filter(~is_same), zeros])


def _totals(table: pa.Table) -> Array:
    return np.column_stack([table[name].to_numpy() for name in _COLUMNS])

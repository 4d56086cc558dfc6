"""Replacing the live catalogue and counts: write new files, then name them in one transaction."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Engine

from afterclick.data.schema import ITEMS
from afterclick.db.database import writing
from afterclick.db.locks import holding
from afterclick.deployment.published import PUBLISHED, AggregatesFile, Published
from afterclick.errors import AfterclickError
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.item_tables import patched
from afterclick.settings import Settings
from afterclick.storage import Location

CHANGED_BYTES = 4 * 2**20  # an update rewrites the changed rows, until these are enough for a new snapshot


class ItemParts(NamedTuple):
    snapshot: pa.Table
    rows: pa.Table  # that replace the snapshot's, or follow them


class SnapshotFiles:
    def __init__(self, settings: Settings) -> None:
        self._folder = Location(settings.storage_url) / "online" / "snapshots"
        # Many updates share one snapshot, which may be far away.
        self._snapshot = lru_cache(1)(lambda name: (self._folder / name).read_arrow())

    def save_items(self, items: pa.Table) -> str:
        name = f"catalogue-{uuid.uuid4().hex}.arrow"
        (self._folder / name).write_arrow(items.combine_chunks())
        return name

    def save_item_rows(self, name: str | None, rows: pa.Table) -> str:
        """The name of that catalogue with these rows in it."""
        snapshot, earlier = self.load_item_parts(name)
        rows = patched(earlier, rows)
        if name is None or rows.nbytes > CHANGED_BYTES:
            return self.save_items(patched(snapshot, rows))
        return f"{name.partition('+')[0]}+{self.save_items(rows)}"

    def load_items(self, name: str | None) -> pa.Table:
        snapshot, rows = self.load_item_parts(name)
        return patched(snapshot, rows) if len(rows) else snapshot

    def load_item_parts(self, name: str | None) -> ItemParts:
        snapshot_name, _, rows_name = (name or "").partition("+")
        rows = (self._folder / rows_name).read_arrow() if rows_name else None  # first, as it is soon replaced
        snapshot = self._snapshot(snapshot_name) if name else ITEMS.empty_table()
        return ItemParts(snapshot, snapshot.schema.empty_table() if rows is None else rows)

    def save_history(self, values: pa.Table) -> str:
        name = f"history-{uuid.uuid4().hex}.parquet"
        (self._folder / name).write_parquet(values)
        return name

    def load_history(self, name: str) -> pa.Table:
        return (self._folder / name).read_parquet()

    def save_aggregates(self, aggregates: Aggregates) -> AggregatesFile:
        name = f"aggregates-{uuid.uuid4().hex}.arrow"
        aggregates.save(self._folder / name)
        return AggregatesFile(name=name, until=aggregates.until)

    def load_aggregates(self, file: AggregatesFile) -> Aggregates:
        return Aggregates(Aggregates.load(self._folder / file["name"]).tables, file["until"])

    def save_ledger(self, events: CountedEvents) -> str:
        name = f"ledger-{uuid.uuid4().hex}.arrow"
        events.save(self._folder / name)
        return name

    def load_ledger(self, name: str) -> CountedEvents:
        return CountedEvents.load(self._folder / name)

    def keep_only(self, names: set[str | None]) -> None:
        for file in self._folder.children():
            if file.name not in names:
                file.delete()


@contextmanager
def publishing(engine: Engine, files: SnapshotFiles) -> Iterator[Published]:
    """Yields the record to change, to one caller at a time. It goes live if the block succeeds."""
    with holding(engine, "snapshots"):
        with engine.connect() as connection:
            before = PUBLISHED.get(connection)
        after = copy.deepcopy(before)
        yield after
        if after == before:
            return
        with writing(engine, lock="published") as connection:
            if PUBLISHED.get(connection) != before:  # the lock went with a lost connection
                raise AfterclickError("Another process published features meanwhile; try again.")
            PUBLISHED.set(connection, after)
        # A replica may still be loading the previous catalogue and counts, but it reads no ledger or history.
        ledgers = {name for file in _aggregates(after) for name in file.get("ledger", [])}
        history = after["catalogue_history"]["files"] if "catalogue_history" in after else []
        files.keep_only(_names(before) | _names(after) | ledgers | {file["name"] for file in history})


def _aggregates(published: Published) -> list[AggregatesFile]:
    return [file for each in published["crowds"].values() for file in (each["base"], each["latest"])]


def _names(published: Published) -> set[str | None]:
    return {
        *(published["catalogue"] or "").split("+"),
        published["base_catalogue"],
        *(file["name"] for file in _aggregates(published)),
    }

"""Adding newly logged events to the aggregates, with the function that training uses."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine

from afterclick.deployment.published import PUBLISHED, AggregatesFile, Published, current_aggregates
from afterclick.eventlog.archive import read_events
from afterclick.eventlog.clock import clock_state
from afterclick.eventlog.export import as_log_events
from afterclick.eventlog.shown import earlier_halves
from afterclick.eventlog.watermark import advance_watermark
from afterclick.features.catalogue import Catalogue
from afterclick.features.item_tables import ADDED_AT
from afterclick.features.keys import column_keys
from afterclick.features.spec import FeatureSpec
from afterclick.online.ledgers import Ledgers
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings

STEP = 1_000_000  # a longer backlog is added about this many events at a time


class Refresher:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._ledgers = Ledgers(engine, settings)
        self._files = SnapshotFiles(settings)

    def is_due(self, specs: Iterable[FeatureSpec], now: int) -> bool:
        with self._engine.connect() as connection:
            aggregates, epoch = PUBLISHED.get(connection)["crowds"], clock_state(connection).epoch
        return any(
            versions["clock_epoch"] != epoch or versions["latest"]["until"] < _due(spec, now)
            for spec in specs
            if (versions := aggregates.get(spec.aggregates_key))
        )

    def refresh(self, specs: Iterable[FeatureSpec], now: int) -> None:
        with publishing(self._engine, self._files) as published:
            with self._engine.connect() as connection:
                epoch = clock_state(connection).epoch
            for spec in specs:
                if versions := published["crowds"].get(spec.aggregates_key):
                    start = current_aggregates(versions, epoch, now)
                    versions["latest"] = self.advanced(published, start, spec, _due(spec, now))
                    versions["clock_epoch"] = epoch

    def advanced(
        self, published: Published, start: AggregatesFile, spec: FeatureSpec, until: int
    ) -> AggregatesFile:
        """The counts up to a later instant. Items seen for the first time join the catalogue."""
        if until <= start["until"]:
            return start
        steps = _steps(
            read_events(self._engine, self._settings, start["until"], advance_watermark(self._engine, until))
        )
        if (first := next(steps, None)) is None:
            return {**start, "until": until}
        aggregates, segments = self._files.load_aggregates(start), self._ledgers.segments(start)
        catalogue = known = Catalogue(self._files.load_items(published["catalogue"]))
        for stored in chain([first], steps):
            catalogue = catalogue.including(stored["item_id"]).including(stored["trigger_id"])
            end = stored["received_at"][-1].as_py() + 1
            with self._engine.connect() as connection:
                halves = earlier_halves(connection, aggregates.until, end)
            events = pa.concat_tables(map(as_log_events, (stored, halves)))
            earlier = self._ledgers.of_users(segments, column_keys(stored["user_id"]))
            aggregates, counted = aggregates.advanced(events, earlier, catalogue, spec, end)
            segments = self._ledgers.adding(segments, counted)
        if catalogue is not known:
            new = catalogue.table["item_id"][len(known.table) :]
            rows = pa.table({"item_id": new, ADDED_AT: pa.repeat(until, len(new))})
            published["catalogue"] = self._files.save_item_rows(published["catalogue"], rows)
        return AggregatesFile(
            name=self._files.save_aggregates(aggregates)["name"], until=until, ledger=segments
        )


def _due(spec: FeatureSpec, now: int) -> int:
    """Half of the grace allows for clocks that differ, and the other half is for the work."""
    return spec.counts_as_of(now + spec.grace // 2)


def _steps(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Events in tables of about STEP rows, none empty, that never split the events of one instant."""
    waiting = None
    for chunk in chunks:
        waiting = chunk if waiting is None else pa.concat_tables([waiting, chunk])
        if len(waiting) > STEP:
            times = waiting["received_at"]
            if complete := pc.index(times, times[-1]).as_py():
                yield waiting.slice(0, complete)
                waiting = waiting.slice(complete)
    if waiting:
        yield waiting

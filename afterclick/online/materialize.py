"""Putting a data set's histories, counts and catalogue online, together with the events logged since."""

from sqlalchemy import Engine

from afterclick.clock import micros
from afterclick.config.attribution import AttributionConfig
from afterclick.db.database import open_database, writing
from afterclick.db.locks import holding
from afterclick.deployment.published import AggregatesVersions
from afterclick.eventlog.archive import RETENTION
from afterclick.eventlog.attribution import WINDOW
from afterclick.eventlog.clock import moment, note_end_of_data
from afterclick.features.offline.dataset import Dataset
from afterclick.online.catalogue import rebase
from afterclick.online.histories import HistoryWriter
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.ledgers import Ledgers
from afterclick.online.links import Links
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.online.recovery import HISTORIES_LOCK, Recovery
from afterclick.online.refresh import Refresher
from afterclick.progress import Progress, silent
from afterclick.settings import Settings


def materialize(
    dataset: Dataset,
    settings: Settings,
    *,
    attribution: AttributionConfig | None = None,
    progress: Progress = silent,
) -> dict[str, int]:
    """Safe while serving: every model that is live can read what is there before, during and after."""
    engine = open_database(settings)
    summary, until = dataset.summary, dataset.aggregate_history().until
    with holding(engine, HISTORIES_LOCK):
        Links(settings).add_dataset(engine, dataset)
        recovery = Recovery(engine, settings, HistoryWriter(engine, settings))
        written = recovery.replace_base_snapshot(dataset.histories(), until, progress, summary)
        end = max(until, summary.last + 1)
        items = _publish(engine, settings, dataset, end)
        note_end_of_data(engine, end)
        if attribution:
            with writing(engine) as connection:
                WINDOW.set(connection, micros(attribution.window))
                RETENTION.set(connection, micros(attribution.retention))
    OnlineItemStats(engine, settings).update()
    return {"users": summary.users, "histories_written": written, "items": items}


def _publish(engine: Engine, settings: Settings, dataset: Dataset, end: int) -> int:
    """Returns the size of the catalogue."""
    spec, files, refresher = dataset.spec, SnapshotFiles(settings), Refresher(engine, settings)
    with publishing(engine, files) as published:
        with engine.connect() as connection:
            now = moment(connection, earliest=end)
        items = rebase(published, files, dataset.own_items(), now)

        base = Ledgers(engine, settings).save_base(dataset)
        before = published["crowds"].get(
            spec.aggregates_key, AggregatesVersions(base=base, latest=base, clock_epoch=0)
        )
        # Counts that a server has refreshed are brought as far, so that the champion never sees staler ones.
        was_refreshed = before["latest"] != before["base"]
        latest = (
            refresher.advanced(published, base, spec, before["latest"]["until"]) if was_refreshed else base
        )
        published["crowds"][spec.aggregates_key] = {**before, "base": base, "latest": latest}
    return items

"""Giving a model the features that it lacks online, without changing any that another model reads."""

from afterclick.db.database import open_database
from afterclick.deployment.published import AggregatesVersions
from afterclick.features.item_tables import matching
from afterclick.features.offline.dataset import Dataset
from afterclick.online.ledgers import Ledgers
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings


def supplement(dataset: Dataset, settings: Settings) -> None:
    """Add the data set's counts if none of their kind are live, and the item columns that are not."""
    files, own = SnapshotFiles(settings), dataset.own_items()
    with publishing(open_database(settings), files) as published:
        if dataset.spec.aggregates_key not in published["crowds"]:
            base = Ledgers(open_database(settings), settings).save_base(dataset)
            published["crowds"][dataset.spec.aggregates_key] = AggregatesVersions(
                base=base, latest=base, clock_epoch=0
            )
        items = files.load_items(published["catalogue"])
        if missing := [name for name in own.column_names if name not in items.column_names]:
            own = matching(own, items)
            for name in missing:
                items = items.append_column(name, own[name])
            published["catalogue"] = files.save_items(items)

"""Giving a model the features that it lacks online, without changing any that another model reads."""

import pyarrow.compute as pc

from afterclick.db.database import open_database
from afterclick.deployment.published import AggregatesVersions
from afterclick.features.offline.dataset import Dataset
from afterclick.online.ledgers import Ledgers
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.settings import Settings


def supplement(dataset: Dataset, settings: Settings) -> None:
    """Add the data set's counts if none of their kind are live, and the item columns that are not."""
    files, own = SnapshotFiles(settings), dataset.catalogue().table
    with publishing(open_database(settings), files) as published:
        if dataset.spec.aggregates_key not in published["crowds"]:
            base = Ledgers(open_database(settings), settings).save_base(dataset)
            published["crowds"][dataset.spec.aggregates_key] = AggregatesVersions(
                base=base, latest=base, clock_epoch=0
            )
        items = files.load_items(published["catalogue"])
        if missing := [name for name in own.column_names if name not in items.column_names]:
            matching = own.take(pc.index_in(items["item_id"], own["item_id"].combine_chunks()))
            for name in missing:
                items = items.append_column(name, matching[name])
            published["catalogue"] = files.save_items(items)

"""The catalogue in the folder of a log or of a data set."""

from afterclick.data.item_history import HISTORY_FILE
from afterclick.features.catalogue import Catalogue
from afterclick.features.item_tables import has_items_file, patched
from afterclick.storage import Location

OWN_FILE = "items.parquet"  # what the log's files say, which the next run's files are compared with
UPDATES_FILE = "item_updates.parquet"  # the rows that updates have changed or added, if any
ITEM_FILES = (OWN_FILE, UPDATES_FILE, HISTORY_FILE)


def open_catalogue(folder: Location) -> Catalogue:
    own, updates, history = (folder / name for name in ITEM_FILES)
    items = own.read_parquet()
    return Catalogue(
        patched(items, updates.read_parquet()) if updates.exists() else items,
        only_listed=has_items_file(items),
        history=history.read_parquet() if history.exists() else None,
    )


def copy_catalogue(source: Location, target: Location) -> None:
    for name in ITEM_FILES:
        if (source / name).exists():
            (target / name).write_bytes((source / name).read_bytes())
        else:
            (target / name).delete()

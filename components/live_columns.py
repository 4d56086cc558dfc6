"""Filters and updates count on the types of the live catalogue's columns, so a run takes care of them."""

from collections.abc import Mapping

import pyarrow as pa

from afterclick.components.run import Run
from afterclick.config.rules import Rules
from afterclick.data.column_types import ColumnType, infer_type
from afterclick.data.columns import ITEM_COLUMNS
from afterclick.data.log import Log
from afterclick.db.database import open_database
from afterclick.deployment.rules import is_untried
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.features.catalogue import Catalogue
from afterclick.features.item_tables import column_types, differ, matching
from afterclick.online.catalogue import rebased
from afterclick.online.publishing import SnapshotFiles, publishing
from afterclick.retrieval.rules.bound import check_rules
from afterclick.settings import Settings


def types_to_keep(settings: Settings) -> dict[str, ColumnType]:
    """Text may become another type, as when a typo is mended, unless that would lose what updates wrote."""
    live, base = _live_items(settings)

    def has_words_from_updates(name: str) -> bool:
        cells = live[name]
        if name in base.column_names and base[name].type == cells.type:
            cells = cells.filter(differ(cells, matching(base.select(["item_id", name]), live)[name]))
        return cells.null_count < len(cells) and infer_type(name, cells) == "text"

    own = {name: kind for name, kind in column_types(live).items() if name not in ITEM_COLUMNS}
    return {name: kind for name, kind in own.items() if kind != "text" or has_words_from_updates(name)}


def check_rules_after(run: Run, own: Mapping[str, Rules] | None) -> None:
    """Check the config's rules and the live ones on the catalogue that the run would leave live."""
    state = open_deployments(run.settings).state()
    own = own if own and is_untried(state, own) else {}
    if not (own or state.rules):
        return
    catalogue = Catalogue(rebased(*_live_items(run.settings), Log.open(run.log).items()))
    check_rules(own, catalogue)
    try:
        check_rules(state.rules, catalogue)
    except InputError as error:
        raise InputError(
            f"This run's items would make a live rule refuse every request, so it was stopped: {error} "
            "Mend that column in the items file, or take the rule out with `afterclick rules set`."
        ) from None


def _live_items(settings: Settings) -> tuple[pa.Table, pa.Table]:
    """With the updates, and without."""
    files = SnapshotFiles(settings)
    with publishing(open_database(settings), files) as published:  # which keeps the files from being deleted
        return files.load_items(published["catalogue"]), files.load_items(published["base_catalogue"])

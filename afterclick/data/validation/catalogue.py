"""The checks on the catalogue, and on how well it covers the events."""

from collections.abc import Iterator

from afterclick.data.read.accounts import Account
from afterclick.data.validation.check import RowCheck, Rows
from afterclick.data.validation.wording import examples
from afterclick.data.workspace import Workspace

_ITEMS = Rows("items", "SELECT * REPLACE (available IS NOT false AS available) FROM items", is_cheap=True)


def catalogue_checks(space: Workspace, account: Account) -> Iterator[RowCheck]:
    if events := space.value("SELECT count(*) FROM events"):
        yield _coverage(space, events)
    for column in ("category", "price"):
        if column in account.columns:
            yield RowCheck(
                f"Items without a {column}",
                f"It is read from {account.columns[column][0]}. If another column has it, name that in "
                "data.items.columns.",
                high=0.5,
                severity="warning",
                rows=_ITEMS,
                statistic="missing",
                column=column,
            )
    yield RowCheck(
        "Available items",
        "An unavailable item is never served. Check the catalogue's column of stock.",
        low=0.1,
        severity="warning",
        rows=_ITEMS,
        column="available",
    )


def _coverage(space: Workspace, events: int) -> RowCheck:
    def advice(coverage: float) -> str:
        unknown = examples(space, "item_id", "events ANTI JOIN items USING (item_id)")
        text = f"Not in the catalogue: {unknown}. They have no category."
        if not coverage:
            text += f" Its own ids look like {examples(space, 'item_id', 'items')}. Check data.columns."
        return text

    query = "SELECT item_id IN (SELECT item_id FROM items) AS is_catalogued FROM events"
    return RowCheck(
        "Events on catalogued items",
        advice,
        low=0.9,
        severity="warning",
        fatal=min(0.9, 1 / events),
        rows=Rows("events_and_catalogue", query),
        column="is_catalogued",
    )

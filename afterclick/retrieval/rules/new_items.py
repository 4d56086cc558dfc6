"""Which items are new or untried, and how many places of a list they get to earn their counts in."""

from collections.abc import Sequence

import numpy as np

from afterclick.clock import DAY
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import CLICKS, CONVERSIONS, IMPRESSIONS
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.item_tables import is_bare
from afterclick.features.keys import ANY, key_of
from afterclick.features.native.compiled import Array
from afterclick.retrieval.cache import while_alive
from afterclick.retrieval.heat import totals_from

NEW_FOR = 14 * DAY
# An item has counts of its own once it has either of these. Not every shop reports impressions.
ENOUGH_IMPRESSIONS, ENOUGH_ACTIONS = 200, 10


@while_alive
def new_items(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> Array | None:
    """A mask of the catalogue's rows, or None if no item is new."""
    is_new = catalogue.retrievable & (catalogue.added_at > max(as_of - NEW_FOR, 0))
    if len(rows := np.flatnonzero(is_new)):
        # Or any visitor could put an id in everyone's lists by sending one event about it.
        is_new[rows[is_bare(catalogue.table.take(rows - RESERVED_ROWS))]] = False
        keys, impressions, actions = _counts(aggregates, as_of)
        has_counts = (impressions >= ENOUGH_IMPRESSIONS) | (actions >= ENOUGH_ACTIONS)
        is_new[catalogue.rows_of_keys(keys[has_counts])] = False
    return np.asarray(is_new) if is_new.any() else None


@while_alive
def untried_items(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> Array:
    """A mask of the rows that nobody has ever seen, clicked or bought, though they are not new."""
    keys, impressions, actions = _counts(aggregates, as_of)
    is_untried = catalogue.added_at <= max(as_of - NEW_FOR, 0)
    is_untried[catalogue.rows_of_keys(keys[impressions + actions > 0])] = False
    return np.asarray(is_untried)


def _counts(aggregates: Aggregates, as_of: int) -> tuple[Array, Array, Array]:
    """Items' keys, their impressions, and their clicks, carts and purchases together."""
    (keys, impressions), (_, clicks), (_, conversions) = (
        totals_from(aggregates.views.item_stats, ANY, as_of, column)
        for column in (IMPRESSIONS, CLICKS, CONVERSIONS)
    )
    return keys, impressions, clicks + conversions


def places_for_new(share: float, k: int, user_id: str, triggers: Sequence[str], now: int) -> int:
    """`share` × `k` on average. A hash rounds it up or down, the same way all day for one user and page."""
    draw = key_of("\0".join([user_id, *triggers[-1:], str(now // DAY)])) % 1000 / 1000
    return int(share * k + draw)

"""How much each item is clicked of late."""

import numpy as np

from afterclick.clock import DAY, HOUR
from afterclick.features.aggregates.count_table import CountTable, entry_as_of, pairs_of, total
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import CLICKS
from afterclick.features.catalogue import Catalogue
from afterclick.features.facts import LONG_WINDOWS, PRIOR_LINKS
from afterclick.features.keys import ANY
from afterclick.features.native.compiled import Array, compiled, frozen

_TRENDS = ((HOUR, 1.0), (DAY, 0.3))
_PRIOR_CLICKS = 300.0  # added to the shop's in a window
_DISCOUNT = 0.9  # taken off an item's, since one click is no trend


def heat(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> Array:
    """By catalogue row: its share of clicks, recent ones weighing most. It is never zero.

    Bundles without a retriever were trained beside this, and keep it.
    """
    table = aggregates.views.item_stats
    keys, ever = totals_from(table, ANY, as_of, CLICKS)
    shares = 0.1 * ever / (ever[keys == ANY].sum() + PRIOR_LINKS)
    for window, weight in _TRENDS:
        recent = ever - totals_from(table, ANY, as_of - window, CLICKS)[1]
        shares += weight * recent / (recent[keys == ANY].sum() + PRIOR_LINKS)
    return _by_row(catalogue, keys, shares)


def steady_heat(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> Array:
    """The same, but a few clicks in a quiet hour do not outweigh the week's bestsellers."""
    table = aggregates.views.item_stats
    keys, ever = totals_from(table, ANY, as_of, CLICKS)
    is_shop = keys == ANY
    shares = 0.2 * ever / (ever[is_shop].sum() + _PRIOR_CLICKS)
    for since in (as_of - HOUR, as_of - DAY, as_of // DAY * DAY - LONG_WINDOWS[0]):
        recent = ever - totals_from(table, ANY, since, CLICKS)[1]
        shares += (recent - _DISCOUNT).clip(0) / (recent[is_shop].sum() + _PRIOR_CLICKS)
    return _by_row(catalogue, keys, shares)


def _by_row(catalogue: Catalogue, keys: Array, shares: Array) -> Array:
    found, is_clicked = np.full(len(catalogue), 1e-12), (shares > 0) & (keys != ANY)
    found[catalogue.rows_of_keys(keys[is_clicked])] += shares[is_clicked]
    return found


def totals_from(table: CountTable, source: int, as_of: int, column: int) -> tuple[Array, Array]:
    """A source's targets, and one column of their totals."""
    start, stop = pairs_of(table, int(source))
    return frozen(table.targets[start:stop]), pair_totals(table, start, stop, as_of, column)


@compiled
def pair_totals(table: CountTable, start: int, stop: int, as_of: int, column: int) -> Array:
    _, _, _, entry_starts, times, totals = table
    result = np.empty(stop - start, np.int64)
    for pair in range(start, stop):
        entry = entry_as_of(times, entry_starts[pair], entry_starts[pair + 1], as_of)
        result[pair - start] = total(totals, entry, column)
    return result

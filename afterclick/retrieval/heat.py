"""How much each item is clicked of late."""

import numpy as np

from afterclick.clock import DAY, HOUR
from afterclick.features.aggregates.count_table import CountTable, entry_as_of, pairs_of, total
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.aggregates.views import CLICKS
from afterclick.features.catalogue import Catalogue
from afterclick.features.facts import PRIOR_LINKS
from afterclick.features.keys import ANY
from afterclick.features.native.compiled import Array, compiled, frozen

_TRENDS = ((HOUR, 1.0), (DAY, 0.3))


def heat(aggregates: Aggregates, catalogue: Catalogue, as_of: int) -> Array:
    """By catalogue row: its share of clicks, recent ones weighing most. It is never zero."""
    table = aggregates.views.item_stats
    keys, ever = totals_from(table, ANY, as_of, CLICKS)
    shares = 0.1 * ever / (ever[keys == ANY].sum() + PRIOR_LINKS)
    for window, weight in _TRENDS:
        recent = ever - totals_from(table, ANY, as_of - window, CLICKS)[1]
        shares += weight * recent / (recent[keys == ANY].sum() + PRIOR_LINKS)
    found, is_clicked = np.full(len(catalogue), 1e-12), (ever > 0) & (keys != ANY)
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

"""What has followed the trigger up to the last refresh, and so since the model was trained."""

import numpy as np

from afterclick.features.aggregates.count_table import CountTable, entry_as_of, pairs_of, total
from afterclick.features.aggregates.views import LINKS
from afterclick.features.facts import PRIOR_LINKS
from afterclick.features.keys import ANY
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.retrieval.proposals import Proposals, largest
from afterclick.retrieval.source import Queries, Source

_WEIGHT = 0.5  # most of it is what co-visitation has proposed already


class Links(Source):
    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        triggers = frozen(self.catalogue.attribute_keys("item_id")[queries.seeds.triggers[:, 0]])
        table = queries.aggregates.views.transition
        offsets, keys, shares = _linked(table, triggers, queries.counts_as_of, 2 * count)
        return Proposals.of(offsets, self.catalogue.rows_of_keys(keys), shares * _WEIGHT)


@compiled
def _linked(table: CountTable, triggers: Array, as_of: Array, count: int) -> tuple[Array, Array, Array]:
    """Each trigger's most linked targets, and their shares of its links."""
    offsets, size = np.zeros(len(triggers) + 1, np.int64), 0
    keys, shares = np.empty(len(triggers) * count, np.int64), np.empty(len(triggers) * count, np.float32)
    for request, trigger in enumerate(triggers):
        start, stop = pairs_of(table, trigger)
        links = np.zeros(stop - start, np.float32)
        for pair in range(start, stop):
            entries = table.target_starts[pair], table.target_starts[pair + 1]
            entry = entry_as_of(table.times, entries[0], entries[1], as_of[request])
            links[pair - start] = total(table.totals, entry, LINKS) * (table.targets[pair] != ANY)
        all_links = links.sum() + PRIOR_LINKS
        for place in largest(links, min(count, int(np.count_nonzero(links)))):
            keys[size], shares[size] = table.targets[start + place], links[place] / all_links
            size += 1
        offsets[request + 1] = size
    return offsets, keys[:size], shares[:size]

"""What is clicked most of late, in the whole shop and among items with the trigger's attribute."""

from typing import NamedTuple

import numpy as np

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array
from afterclick.retrieval.cache import while_alive
from afterclick.retrieval.heat import steady_heat
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.source import Queries, Source

# The shop's shares are spread over all its items, where other sources give theirs to their best few.
_SHOP_WEIGHT, _ATTRIBUTE_WEIGHT = 2.0, 0.5


class Trends(NamedTuple):
    heat: Array  # by catalogue row, adding up to 1
    hottest: Array  # all rows
    by_attribute: Array  # all rows again, by attribute and then hottest first
    attribute_heat: Array


class Trending(Source):
    def propose(self, queries: Queries, allowed: Array, count: int) -> Proposals:
        """Ranking every item takes time, so requests that come together get the earliest one's trends."""
        hot, hottest, by_attribute, attribute_heat = trends(
            queries.aggregates, self.catalogue, self.spec.attribute, int(queries.counts_as_of.min())
        )
        keys, numbers, starts = _attributes(self.catalogue.only(self.spec.attribute), self.spec.attribute)
        count += queries.seeds.triggers.shape[1]  # which may be among them
        rows = np.zeros((len(queries.time), 2, count), np.int32)
        shares = np.zeros(rows.shape, np.float32)
        top = _hottest_allowed(hottest, hot, allowed, count)
        rows[:, 0, : len(top)], shares[:, 0, : len(top)] = top, hot[top] * _SHOP_WEIGHT

        attributes = numbers[queries.seeds.triggers[:, 0]]
        for attribute in set(attributes[keys[attributes] != NO_KEY].tolist()):
            own = by_attribute[starts[attribute] : starts[attribute + 1]]
            top, asking = _first_allowed(own, allowed, count), attributes == attribute
            # Half is spread evenly, or an item that nobody has clicked yet would never get its turn.
            rows[asking, 1, : len(top)] = top
            shares[asking, 1, : len(top)] = (hot[top] / attribute_heat[attribute] + 1 / len(own)) / 2
        shares[:, 1] *= _ATTRIBUTE_WEIGHT
        return Proposals.of_matrices(rows.reshape(len(rows), -1), shares.reshape(len(rows), -1))


def trends(aggregates: Aggregates, catalogue: Catalogue, attribute: str, as_of: int) -> Trends:
    return _trends(aggregates, catalogue.only(attribute), attribute, as_of)


@while_alive
def _trends(aggregates: Aggregates, catalogue: Catalogue, attribute: str, as_of: int) -> Trends:
    hot, (_, numbers, _) = steady_heat(aggregates, catalogue, as_of), _attributes(catalogue, attribute)
    hot /= hot.sum()
    hottest = np.argsort(-hot, kind="stable").astype(np.int32)
    by_attribute = hottest[np.argsort(numbers[hottest], kind="stable")]
    return Trends(hot, hottest, by_attribute, np.bincount(numbers, hot))


@while_alive
def _attributes(catalogue: Catalogue, attribute: str) -> tuple[Array, Array, Array]:
    """The distinct keys, each row's place among them, and where each begins once the rows are sorted."""
    keys, numbers = np.unique(catalogue.attribute_keys(attribute), return_inverse=True)
    return keys, numbers, np.concatenate([[0], np.cumsum(np.bincount(numbers))])


def _hottest_allowed(hottest: Array, hot: Array, allowed: Array, count: int) -> Array:
    """A narrow filter may pass only cold items, so past the hottest few it starts from the allowed ones."""
    if len(top := _first_allowed(hottest[: 16 * count], allowed, count)) == count:
        return top
    rows = np.flatnonzero(allowed)
    if len(rows) > len(allowed) // 32:
        return _first_allowed(hottest, allowed, count)
    return np.asarray(rows[np.argsort(-hot[rows], kind="stable")[:count]])


def _first_allowed(rows: Array, allowed: Array, count: int) -> Array:
    """It looks no further than it has to."""
    reach = 2 * count
    while len(found := rows[:reach][allowed[rows[:reach]]]) < count and reach < len(rows):
        reach *= 8
    return np.asarray(found[:count])

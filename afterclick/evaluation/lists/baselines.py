"""The lists that a team could make by counting. They learn from the targets before the test split."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from afterclick.clock import DAY
from afterclick.data.item_history import FOREVER
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.candidates import DEFAULT_K
from afterclick.retrieval.rules.arrange import Cap, first_within
from afterclick.retrieval.rules.columns import GROUP

_BESTSELLER_HALF_LIFE, _PAIR_HALF_LIFE = 7 * DAY, 60 * DAY
_ROWS_AT_ONCE = 1024


def baseline_lists(
    dataset: Dataset, catalogue: Catalogue, triggers: Sequence[Sequence[str]], times: Sequence[int] = ()
) -> dict[str, list[list[str]]]:
    """By baseline, a list for each request's triggers, of what was on sale at its time or else is today.

    `bestsellers` are the items most clicked and bought of late. `co_counts` are those most often clicked just
    before or after a trigger, or bought with it, and then bestsellers.
    """
    trigger_rows = [catalogue.rows(each) for each in triggers]
    asked = np.unique(np.concatenate(trigger_rows))
    sales, pairs = np.zeros(len(catalogue)), sparse.csr_array((len(asked), len(catalogue)))
    for wanted, baskets, ages in _baskets(dataset, catalogue):
        sales += 0.5 ** (ages / _BESTSELLER_HALF_LIFE) @ wanted
        # An item shares one count among the others in its basket.
        weights = 0.5 ** (ages / _PAIR_HALF_LIFE) / np.maximum(baskets.sum(axis=1) - 1, 1)
        pairs += (baskets[:, asked].T @ (sparse.diags_array(weights) @ baskets)).tocsr()
    bestsellers = np.argsort(-sales, kind="stable")
    one_per_group = [Cap(catalogue.attribute_keys(GROUP), 1)]

    def on_sale(rows: Array, time: int) -> Iterator[int]:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            yield from some[catalogue.on_sale(some, time)]

    def top(rows: Array, own: Array, time: int) -> list[str]:
        offered = chain(own, on_sale(rows, time), on_sale(bestsellers, time))
        # As in a model's list, the triggers use up their groups.
        listed = first_within(offered, DEFAULT_K + len(own), one_per_group)
        return catalogue.ids([row for row in listed if row not in own][:DEFAULT_K])

    def paired(own: Array) -> Array:
        counts = pairs[np.searchsorted(asked, own)]
        shares = counts.data / np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        rows, numbers = np.unique(counts.indices, return_inverse=True)
        return np.asarray(rows[np.lexsort((-sales[rows], -np.bincount(numbers, shares)))])

    requests = list(zip(trigger_rows, times or [FOREVER] * len(triggers), strict=True))
    return {
        "bestsellers": [top(own[:0], own, time) for own, time in requests],
        "co_counts": [top(paired(own) if len(own) else own, own, time) for own, time in requests],
    }


def _baskets(
    dataset: Dataset, catalogue: Catalogue
) -> Iterator[tuple[sparse.csr_array, sparse.csr_array, Array]]:
    """For each partition: targets × items, the same with each click's trigger, and the targets' ages.

    They leave out what our own lists caused, as the cases do.
    """
    until = dataset.summary.test_from
    for table in dataset.targets():
        table = table.filter((pc.field("known_at") < until) & ~pc.field("is_served"))
        shape, sizes = (len(table), len(catalogue)), pc.list_value_length(table["items"]).to_numpy()
        items = catalogue.rows_of_keys(column_keys(pc.list_flatten(table["items"])))
        wanted = sparse.csr_array((np.ones(len(items)), (np.repeat(range(len(table)), sizes), items)), shape)
        triggers = catalogue.rows_of_keys(column_keys(table["trigger_id"]))
        (triggered,) = np.nonzero(triggers)
        before = sparse.csr_array((np.ones(len(triggered)), (triggered, triggers[triggered])), shape)
        yield wanted, wanted + before, until - table["known_at"].to_numpy()

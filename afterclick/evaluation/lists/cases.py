"""Test clicks and orders, each as a request for a list and the items that the list should have held."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.catalogue import Catalogue
from afterclick.features.native.compiled import Array
from afterclick.features.offline.dataset import Dataset

MOST_CASES = 2000
_MOST_OF_ONE_USER = 10
_MOST_IN_CART = 5
# Retrieval ranks every item once for each refresh interval, so a large catalogue gets fewer intervals.
_MOST_ITEMS_RANKED, _FEWEST_INTERVALS = 40_000_000, 20


@dataclass(frozen=True)
class Case:
    user_id: str | None
    time: int
    known_at: int  # of its targets
    triggers: tuple[str, ...]  # newest last
    targets: frozenset[str]
    as_new_visitor: bool  # it is asked without the user's id and history
    history_id: str | None = None  # default: the user's


def held_out_targets(dataset: Dataset) -> pa.Table:
    """The test split's clicks and orders, as `targets_of` gives them."""
    is_test = pc.field("time") >= dataset.summary.test_from
    return pa.concat_tables(table.filter(is_test) for table in dataset.targets())


def sample_cases(
    targets: pa.Table, dataset: Dataset, catalogue: Catalogue, most: int = MOST_CASES
) -> list[Case]:
    """A seeded sample, in time order."""
    random = np.random.default_rng(0)
    intervals = dataset.spec.counts_as_of(targets["time"].to_numpy())
    affordable = max(_FEWEST_INTERVALS, _MOST_ITEMS_RANKED // len(catalogue))
    drawn = np.flatnonzero(np.isin(intervals, random.permutation(np.unique(intervals))[:affordable]))
    has_only_orders = set(dataset.summary.events) == {"purchase"}

    def cases() -> Iterator[Case]:
        taken: Counter[str | None] = Counter()
        for target in _rows(targets, random.permutation(drawn)):
            if target["user_id"] and taken[target["user_id"]] == _MOST_OF_ONE_USER:
                continue
            if case := _case(target, catalogue, has_only_orders, random):
                taken[case.user_id] += 1
                yield case

    return sorted(islice(cases(), most), key=lambda case: case.time)


def product_pages(cases: list[Case], most: int) -> list[Case]:
    """A new visitor on the page of each of the cases' commonest triggers, all at one instant."""
    triggers, time = Counter(trigger for case in cases for trigger in case.triggers), cases[-1].time
    return [Case(None, time, time, (item,), frozenset(), True) for item, _ in triggers.most_common(most)]


def _rows(table: pa.Table, chosen: Array) -> Iterator[dict[str, Any]]:
    for first in range(0, len(chosen), MOST_CASES):
        yield from table.take(chosen[first : first + MOST_CASES]).to_pylist()


def _case(
    target: dict[str, Any], catalogue: Catalogue, has_only_orders: bool, random: np.random.Generator
) -> Case | None:
    """None if no list could hold any of its items. An order's lines are dealt into triggers and the rest."""
    items, triggers, as_new_visitor = target["items"], [*filter(None, [target["trigger_id"]])], False
    if target["is_order"]:
        if has_only_orders:
            is_cart, as_new_visitor = (random.random(2) < 0.5).tolist()
            count = min(_MOST_IN_CART if is_cart else 1, len(items) // 2)
            as_new_visitor &= count > 0
        elif len(items) > 2:
            # Here a customer's clicks give their order away, and a lone trigger asks for the next click.
            count, as_new_visitor = min(_MOST_IN_CART, (len(items) + 1) // 2), True
        else:
            return None
        lines = [items[place] for place in random.permutation(len(items))]
        triggers, items = lines[:count], lines[count:]
    on_sale = catalogue.on_sale(catalogue.rows(items), target["time"])
    wanted = frozenset(item for item, is_on_sale in zip(items, on_sale, strict=True) if is_on_sale)
    if not wanted:
        return None
    user_id = target["user_id"]
    return Case(
        user_id,
        target["time"],
        target["known_at"],
        tuple(triggers),
        wanted,
        as_new_visitor or not user_id,
        target.get("history_id"),
    )

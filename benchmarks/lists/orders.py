"""Shown some lines of an order, how many of its other lines are among 10 items?"""

from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.lists.cases import Case, Figures, Recommend, Task

K = 10
_ORDERS, _LARGEST_CART = 1500, 5
_FEWEST_CASES = 100  # a figure on fewer is left out
_ONE, _CART, _CUSTOMER, _UNSOLD = _KINDS = ("One trigger", "A cart", "A known customer", "An unsold trigger")


class RestOfOrder:
    """A sample of the test's orders. Except as a known customer, each is asked about by a new visitor."""

    columns = (*_KINDS, "Coverage")

    def __init__(self, task: Task) -> None:
        random, has_sold = np.random.default_rng(0), set(task.train.item_id)
        orders = task.test.groupby("order_id").agg(user_id=("user_id", "first"), lines=("item_id", list))
        shuffled = [
            (user_id, [lines[place] for place in random.permutation(len(lines))])
            for user_id, lines in zip(orders.user_id, orders.lines, strict=True)
            if len(lines) > 1
        ]
        self.cases: dict[str, list[Case]] = {kind: [] for kind in _KINDS}
        for number in random.permutation(len(shuffled))[:_ORDERS]:
            (customer, lines), visitor = shuffled[number], f"visitor-{number}"
            # A catalogue that was cut from the log lists an unsold item only because the test sells it.
            sold = [item_id for item_id in lines if item_id in has_sold]
            unsold = [item_id for item_id in lines if item_id not in has_sold]
            if len(sold) > 1:
                cart = min(len(sold) // 2, _LARGEST_CART)
                self.cases[_ONE].append(Case(visitor, sold[:1], sold[1:]))
                self.cases[_CART].append(Case(visitor, sold[:cart], sold[cart:]))
                self.cases[_CUSTOMER].append(Case(customer or visitor, sold[:1], sold[1:]))
            if sold and unsold:
                self.cases[_UNSOLD].append(Case(visitor, unsold[:1], sold))
        self.user_ids = {case.user_id for case in self.cases[_CUSTOMER]}

    def measure(self, recommend: Recommend, observe: Callable[[Any], None] | None = None) -> Figures:
        """The lines found, as a share of the most that a list could hold. No system observes the test."""
        lists = {kind: [recommend(case, K) for case in cases] for kind, cases in self.cases.items()}
        figures: Figures = {}
        for kind, cases in self.cases.items():
            shares = [
                len(set(case.wanted).intersection(items)) / min(len(case.wanted), K)
                for case, items in zip(cases, lists[kind], strict=True)
            ]
            figures[kind] = fmean(shares) if len(shares) >= _FEWEST_CASES else None
        return figures | {"Coverage": len(set().union(*lists[_ONE]))}

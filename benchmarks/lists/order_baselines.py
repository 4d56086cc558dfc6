"""Ways to complete an order that a team could build in a day. All learn from the training log alone."""

import numpy as np
import pandas as pd
from scipy import sparse

from afterclick.features.native.compiled import Array
from benchmarks.lists.baselines import Groups, Score, weighted_rows
from benchmarks.lists.cases import Case, Task

_HALF_LIFE_DAYS = 28


def orders_of(task: Task) -> Groups:
    lines = task.train[task.train.event == "purchase"].dropna(subset="order_id").sort_values("order_id")
    return Groups(lines, lines.order_id.factorize()[0], pd.concat([task.items, lines]).item_id.unique())


def bestsellers(orders: Groups) -> Score:
    popularity = orders.popularity(_weights(orders)[orders.group])
    return lambda case: popularity


def copurchase(orders: Groups) -> Score:
    """Of the orders that have a trigger, the share that have the item. Bestsellers fill in for a rare one."""
    having, popularity = _orders_by_item(orders), bestsellers(orders)

    def score(case: Case) -> Array:
        alike = weighted_rows(having, orders.numbers(case.trigger_ids))
        (some,) = alike.nonzero()
        return weighted_rows(orders.members, some, alike[some]) + 0.025 * popularity(case)

    return score


def hybrid(orders: Groups, items: pd.DataFrame) -> Score:
    """Co-purchase, what the customer buys, and for rare triggers what goes with items of similar titles."""
    together, popularity, having = copurchase(orders), bestsellers(orders), _orders_by_item(orders)
    words, sales = _words(orders, items), _weights(orders) @ orders.members
    customers = pd.Series(orders.user_ids[orders.firsts])
    own_orders = customers.groupby(customers).indices
    freshness = orders.freshness(_HALF_LIFE_DAYS)[orders.firsts]

    def score(case: Case) -> Array:
        triggers = orders.numbers(case.trigger_ids)
        scores = together(case)
        if len(triggers):
            likeness = ((words @ words[triggers].toarray().T) ** 4).sum(1)
            borrowed = (likeness @ having) @ orders.members / max(likeness.sum(), 1e-9)
            by_title = borrowed + 0.5 * likeness * popularity(case) ** 0.5
            scores += 0.5 * by_title / np.sqrt(1 + sales[triggers].mean())
        if (own := own_orders.get(case.user_id)) is not None:
            scores += weighted_rows(orders.members, own, freshness[own]) / (freshness[own].sum() + 1)
        return scores

    return score


def _weights(orders: Groups) -> Array:
    """An old order says less, and so does a large one."""
    return orders.freshness(_HALF_LIFE_DAYS)[orders.firsts] * orders.members.sum(1) ** -0.5


def _orders_by_item(orders: Groups) -> sparse.csr_array:
    """Items × orders. Each row adds up to nearly 1, or to less if the item has hardly sold."""
    weighted = orders.members.T * _weights(orders)
    return sparse.csr_array(weighted / (weighted.sum(1)[:, None] + 1))


def _words(orders: Groups, items: pd.DataFrame) -> sparse.csr_array:
    """Items × words, by TF-IDF, with rows of length 1."""
    titles = items.set_index("item_id").reindex(columns=["title"]).title.fillna("").astype(str)
    pairs = titles.str.lower().str.findall(r"\w\w+").explode().dropna().reset_index().drop_duplicates()
    word, vocabulary = pairs.title.factorize()
    rarity = 1 + np.log(orders.size / np.bincount(word))
    words = sparse.csr_array(
        (rarity[word], (orders.numbers(pairs.item_id), word)), (orders.size, len(vocabulary) + 1)
    )
    return sparse.csr_array(words / np.sqrt(words.power(2).sum(1) + 1e-12)[:, None])

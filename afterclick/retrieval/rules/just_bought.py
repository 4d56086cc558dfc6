"""Holding back what a user has just bought.

Shops seldom show such an item, so a ranker cannot learn whether it is wanted. It takes the purchase for
liking.
"""

from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History
from afterclick.features.keys import key_of
from afterclick.features.native.compiled import Array


def held_back(history: History, user_id: str, since: int, catalogue: Catalogue, repeat_rates: Array) -> Array:
    """Rows bought since then. Each is let through as often as it is bought again, by a draw for this user."""
    purchases = history.purchases()
    keys = purchases["item_key"][purchases["time"] >= since]
    rows, draws = catalogue.rows_of_keys(keys), (keys ^ key_of(user_id)) % 1024 / 1024
    return rows.compress(draws >= repeat_rates[rows])

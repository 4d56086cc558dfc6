"""What a user has bought and when last, for `exclude_purchased`. Features see only the latest purchases."""

from collections.abc import Sequence

import numpy as np

from afterclick.features.native.compiled import Array

MOST_ITEMS = 10_000  # of one user; those bought longest ago give way
PURCHASES = np.dtype([("item_key", "<i8"), ("time", "<i8")])


def purchases_of(item_keys: Array, times: Sequence[int] | Array) -> Array:
    purchases = np.empty(len(item_keys), PURCHASES)
    purchases["item_key"], purchases["time"] = item_keys, times
    return purchases


def latest_purchases(*parts: Array) -> bytes:
    """Each item's latest, newest first, as an online row stores them."""
    purchases = np.concatenate(parts)
    purchases = purchases[np.lexsort((purchases["item_key"], -purchases["time"]))]
    _, firsts = np.unique(purchases["item_key"], return_index=True)
    return bytes(purchases[np.sort(firsts)[:MOST_ITEMS]].tobytes())

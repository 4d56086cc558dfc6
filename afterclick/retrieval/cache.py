"""Remembering what all requests share, for as long as the aggregates or the catalogue that it comes from."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, proxy

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue

Result = TypeVar("Result")


def while_alive(function: Callable[..., Result], size: int = 4) -> Callable[..., Result]:
    """For as long as the first argument lives. A plain cache would keep replaced aggregates and catalogues.

    Aggregates are read as of two refreshes, with up to two catalogues.
    """
    caches: WeakKeyDictionary[Aggregates | Catalogue, Callable[..., Result]] = WeakKeyDictionary()

    def cached(owner: Aggregates | Catalogue, *arguments: Any) -> Result:
        if owner not in caches:
            caches[owner] = lru_cache(size)(partial(function, proxy(owner)))
        return caches[owner](*arguments)

    return cached

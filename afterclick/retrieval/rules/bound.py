"""A request's rules joined with its scenario's, on one catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress, count

import numpy as np

from afterclick.clock import micros
from afterclick.config.base import parse_duration
from afterclick.config.rules import NEW_ITEM_SHARE, Rules, rules_for
from afterclick.errors import InputError
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History
from afterclick.features.native.compiled import Array
from afterclick.retrieval.rules.columns import check_column
from afterclick.retrieval.rules.filters import passing

_REPLY_KEYS = ("score", "purchase_score", "intent")


@dataclass
class BoundRules:
    """Masks are by catalogue row."""

    passes: Array | None = None
    boosts: list[tuple[Array, float]] = field(default_factory=list)
    pins: dict[str, int] = field(default_factory=dict)
    exclude_purchased: bool | str | None = None
    one_per_group: bool | None = None
    new_item_share: float = NEW_ITEM_SHARE
    fields: list[str] = field(default_factory=list)

    def factors(self, rows: Array) -> Array | float:
        product: Array | float = 1.0
        for boosted, factor in self.boosts:
            product = product * np.where(boosted[rows], factor, 1.0)
        return product

    def purchased_keys(self, history: History, now: int) -> Array:
        """Of the items to leave out."""
        if not self.exclude_purchased:
            return np.empty(0, np.int64)
        purchases = history.purchases()
        if isinstance(self.exclude_purchased, str):
            purchases = purchases[purchases["time"] >= now - micros(parse_duration(self.exclude_purchased))]
        return purchases["item_key"]


def bind_rules(layers: Mapping[str, Rules], catalogue: Catalogue) -> BoundRules:
    """`layers` go from general to specific, each by the path under which an error names it.

    Filters, boosts and pins add up, so that no request can lift a scenario's filter. Of each other rule, the
    most specific holds.
    """
    bound = BoundRules()
    for path, rules in layers.items():
        if rules.filter:
            passes = passing(rules.filter, catalogue, f"{path}filter")
            bound.passes = passes if bound.passes is None else bound.passes & passes
        for n, boost in enumerate(rules.boost or ()):
            bound.boosts.append((passing(boost.filter, catalogue, f"{path}boost[{n}].filter"), boost.factor))
        if rules.pin:
            bound.pins = _joined_pins(rules.pin, bound.pins)
        for column in rules.fields or ():
            check_column(catalogue, column, f"{path}fields")
            if column in _REPLY_KEYS:
                raise InputError(f"{path}fields: a reply has its own {column}. Rename that column.")
        for name in ("exclude_purchased", "one_per_group", "new_item_share", "fields"):
            if (value := getattr(rules, name)) is not None:
                setattr(bound, name, value)
    return bound


def check_rules(by_scenario: Mapping[str, Rules], catalogue: Catalogue) -> None:
    """Raises if a request in some scenario would be refused."""
    for scenario in by_scenario:
        bind_rules(rules_for(scenario, by_scenario), catalogue)


def idle_pins(by_scenario: Mapping[str, Rules], catalogue: Catalogue) -> list[str]:
    """The pinned items that no list can show at present."""
    pinned = sorted({item_id for rules in by_scenario.values() for item_id in rules.pin or ()})
    return list(compress(pinned, ~catalogue.retrievable[catalogue.rows(pinned)]))


def _joined_pins(specific: Mapping[str, int], general: Mapping[str, int]) -> dict[str, int]:
    """A general pin whose place is taken gets the next that is free."""
    pins = dict(specific)
    for item_id, place in sorted(general.items(), key=lambda pin: pin[1]):
        taken = set(pins.values())
        pins.setdefault(item_id, next(free for free in count(place) if free not in taken))
    return pins

"""The chance that a click becomes a purchase.

Purchases are far scarcer than clicks, so this is a regularised linear model and not a layer of the network.
It reads the dense features and the price, and has an effect for each item, attribute and brand.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.metrics import sigmoid
from afterclick.objective.effects import Effects
from afterclick.objective.logistic import fit_logistic

_CERTAIN = 30.0  # as log-odds
_PRICE_INPUTS = 2


@dataclass(frozen=True, eq=False)
class Conversion:
    scaler: Scaler
    request_scaler: Scaler
    log_prices: Array  # the lowest, median and highest among the clicks
    intercept: float
    weights: Array
    effects: Mapping[str, Effects]  # by catalogue column

    @classmethod
    def certain(cls) -> Self:
        """For a log of orders, where the click probability is already that of a purchase."""
        return cls(Scaler({}), Scaler({}), np.zeros(3), _CERTAIN, np.zeros(_PRICE_INPUTS, np.float32), {})

    @classmethod
    def fit(cls, clicks: Features, catalogue: Catalogue, attribute: str, offset: float = 0) -> Self:
        """`offset` is added to the log-odds, to undo a sampling of the clicks."""
        if clicks.purchased.all():
            return cls.certain()
        prices = clicks.column("price")
        log_prices = np.log(prices[prices > 0])
        untrained = replace(
            cls.certain(),
            scaler=Scaler.fit(clicks.dense, clicks.columns),
            request_scaler=Scaler.fit(clicks.request_dense, clicks.request_columns),
            log_prices=np.quantile(log_prices if len(log_prices) else [0], [0, 0.5, 1]),
        )
        groupings = {
            column: np.unique(catalogue.attribute_keys(column)[clicks.items], return_inverse=True)
            for column in dict.fromkeys(("brand", attribute, "item_id"))
        }
        groups = [numbers for _, numbers in groupings.values()]
        found = fit_logistic(untrained._inputs(clicks), clicks.purchased, groups, trusted=_PRICE_INPUTS)
        effects = {
            column: Effects.of(keys, values)
            for (column, (keys, _)), values in zip(groupings.items(), found.effects, strict=True)
        }
        return replace(untrained, intercept=found.intercept + offset, weights=found.weights, effects=effects)

    def bind(self, catalogue: Catalogue) -> Callable[[Features], Array]:
        """A function from features on this catalogue to each candidate's chance."""
        by_row = np.full(len(catalogue), self.intercept, np.float32)
        for column, effects in self.effects.items():
            by_row += effects.by_row(catalogue, column)
        return lambda features: sigmoid(by_row[features.items] + self._inputs(features) @ self.weights)

    def _inputs(self, features: Features) -> Array:
        # Ranks would flatten the dearest prices, and those are the ones that GMV multiplies most.
        prices, (lowest, median, highest) = features.column("price"), self.log_prices
        log_prices = np.log(prices.clip(np.exp(lowest), np.exp(highest))) - median
        of_requests = self.request_scaler(features.request_dense, features.request_columns)
        parts = [
            np.nan_to_num(log_prices)[:, None],
            np.isnan(prices)[:, None],
            self.scaler(features.dense, features.columns),
            np.repeat(of_requests, np.diff(features.offsets), axis=0),
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)

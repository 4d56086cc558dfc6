"""What a purchase of an item adds to GMV: its price, times how many of it people buy at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from afterclick.features.catalogue import Catalogue, Items
from afterclick.features.native.compiled import Array
from afterclick.objective.effects import Effects

_SLOPE_PRIOR = 5  # draws the slope towards 0 about as far as this many sales would

WorthOf = Callable[[Array, Array], Array]  # from catalogue rows and their prices


@dataclass(frozen=True, eq=False)
class Worth:
    """Quantities and values are averaged as logarithms, so that no one large order decides them."""

    dearest: float  # a higher price counts as this, or a mistyped one would head every list
    log_quantity: float  # at a price of 1
    quantity_slope: float  # against log price: cheap things are bought by the dozen
    quantities: Effects  # by item
    log_value: float  # of a typical purchase
    values: Effects  # by item, for when it has no price

    @classmethod
    def fit(cls, sold: Items, values: Array) -> Self:
        """From purchases, of which some must have a price or a value. A missing one is NaN."""
        has_price, has_value = sold.price > 0, values > 0
        both = has_price & has_value
        log_prices, log_values = np.log(sold.price[both]), np.log(values[has_value])
        log_quantities = np.log(values[both]) - log_prices
        spread = log_prices - _mean(log_prices)
        slope = float(np.clip(spread @ log_quantities / (spread @ spread + _SLOPE_PRIOR), -1, 0))
        log_quantities -= slope * log_prices
        return cls(
            dearest=float(sold.price[has_price].max() if has_price.any() else np.finfo(np.float32).max),
            log_quantity=_mean(log_quantities),
            quantity_slope=slope,
            quantities=_shrunk_deviations(sold.key[both], log_quantities),
            log_value=_mean(log_values if has_value.any() else np.log(sold.price[has_price])),
            values=_shrunk_deviations(sold.key[has_value], log_values),
        )

    def bind(self, catalogue: Catalogue) -> WorthOf:
        quantities = np.exp(self.log_quantity + self.quantities.by_row(catalogue, "item_id"))
        values = np.exp(self.log_value + self.values.by_row(catalogue, "item_id"))

        def worth_of(rows: Array, prices: Array) -> Array:
            by_price = prices.clip(0, self.dearest) ** (1 + self.quantity_slope) * (prices > 0)
            return np.where(np.isnan(prices), values[rows], by_price * quantities[rows]).astype(np.float32)

        return worth_of


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else 0.0


def _shrunk_deviations(keys: Array, values: Array) -> Effects:
    """Each key's mean less that of all, drawn towards 0 as far as it could be chance."""
    distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    deviations = values - _mean(values)
    means, total = np.bincount(groups, deviations) / counts, _mean(deviations**2)
    # If no key comes twice, half of the variance is put down to chance.
    within = (np.square(deviations - means[groups]).sum() + total / 2) / (len(keys) - len(distinct) + 1)
    between = counts * max(total - within, 0)
    return Effects.of(distinct, means * between / (between + within + 1e-12))

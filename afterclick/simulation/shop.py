"""A seeded, simulated shop whose true click and purchase probabilities are known.

The truth is a plain logistic formula, so that it favours no architecture: nothing in it depends on the
order of a shopper's clicks, and most of it is within reach of simple counts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

from afterclick.clock import DAY
from afterclick.data.schema import ITEMS
from afterclick.errors import InputError

Rows = NDArray[np.int64]  # users and items are numbered from 0
Instants = NDArray[np.int64]
Floats = NDArray[np.float64]

NO_ITEM = -1

_BRANDS = 16
_FAVOURITE_CATEGORIES = 2


class Stock(NamedTuple):
    """One entry per item. The items of a category are numbered consecutively."""

    category: Rows
    brand: Rows
    price: Floats
    dearness: Floats  # log price, standardised
    appeal: Floats
    exposure: Floats  # how often the shop's own ranker shows it
    trend_period: Floats
    trend_phase: Floats
    click_charge: Floats  # what the seller pays for a click; 0 unless the item is an ad


class Shoppers(NamedTuple):
    """One entry per user."""

    activity: Floats
    eagerness: Floats
    taste: Floats  # above 0 for more of the same, below 0 for something different
    thrift: Floats
    brand: Rows
    categories: Rows  # users × favourites


@dataclass(frozen=True)
class Shop:
    users: int = 2_000
    items: int = 600
    categories: int = 12
    seed: int = 0
    taste_spread: float = 1.0  # at 0, all users like similar and diverse items in the same proportion
    similar_pull: float = 0.6  # log-odds that the average user adds for sharing the trigger's category

    def __post_init__(self) -> None:
        if self.users < 1 or not 2 <= self.categories <= self.items or self.seed < 0:
            raise InputError(
                "A shop needs a user, two or more categories, an item for each, and a seed of 0 or more."
            )

    @cached_property
    def stock(self) -> Stock:
        rng = np.random.default_rng([self.seed, 0])
        appeal, dearness = rng.normal(size=(2, self.items))
        is_ad = rng.random(self.items) < 0.4
        return Stock(
            category=np.arange(self.items) * self.categories // self.items,
            brand=rng.integers(_BRANDS, size=self.items),
            price=np.exp(3.2 + 0.6 * dearness).round(2),
            dearness=dearness,
            appeal=0.5 * appeal,
            # The shop's own ranker knows a little about what people like.
            exposure=np.exp(0.3 * appeal + rng.normal(scale=0.8, size=self.items)),
            trend_period=rng.uniform(5 * DAY, 30 * DAY, self.items),
            trend_phase=rng.random(self.items),
            click_charge=is_ad * rng.uniform(0.1, 0.9, self.items).round(2),
        )

    @cached_property
    def shoppers(self) -> Shoppers:
        rng = np.random.default_rng([self.seed, 1])
        activity = rng.lognormal(sigma=0.8, size=self.users)
        return Shoppers(
            activity=activity / activity.sum(),
            eagerness=rng.normal(scale=0.4, size=self.users),
            taste=rng.normal(size=self.users),
            thrift=rng.normal(0.1, 0.2, self.users),
            brand=rng.integers(_BRANDS, size=self.users),
            categories=rng.integers(self.categories, size=(self.users, _FAVOURITE_CATEGORIES)),
        )

    @cached_property
    def user_ids(self) -> pa.Array:
        return pa.array([f"u{row}" for row in range(self.users)])

    @cached_property
    def item_ids(self) -> pa.Array:
        return pa.array([f"i{row}" for row in range(self.items)])

    def catalogue(self) -> pa.Table:
        stock = self.stock
        categories = pa.array([f"category-{row}" for row in range(self.categories)])
        brands = pa.array([f"brand-{row}" for row in range(_BRANDS)])
        available = np.ones(self.items, bool)
        columns = [self.item_ids, categories.take(stock.category), brands.take(stock.brand), stock.price]
        return pa.table([*columns, available], schema=ITEMS)

    def complement(self, categories: Rows) -> Rows:
        """What goes with a category, as cases go with phones."""
        return (categories + 1) % self.categories

    def click_probability(
        self, users: Rows, triggers: Rows, items: Rows, times: Instants, positions: Rows
    ) -> Floats:
        """The true chance of a click. Arguments broadcast; a trigger may be NO_ITEM."""
        stock, shoppers = self.stock, self.shoppers
        category, triggered = stock.category[items], triggers != NO_ITEM
        similar = triggered & (category == stock.category[triggers])
        complementary = triggered & (category == self.complement(stock.category[triggers]))
        favourite = (shoppers.categories[users] == category[..., None]).any(axis=-1)
        trend = np.sin(2 * np.pi * (times / stock.trend_period[items] + stock.trend_phase[items]))
        log_odds = (
            -3.2
            + stock.appeal[items]
            + 0.5 * trend
            + shoppers.eagerness[users]
            - shoppers.thrift[users] * stock.dearness[items]
            + 0.7 * (stock.brand[items] == shoppers.brand[users])
            + 0.4 * (triggered & (stock.brand[items] == stock.brand[triggers]))
            + self.similar_pull * similar
            + 0.7 * complementary
            + self.taste_spread * (shoppers.taste[users] * (similar - 0.5) * triggered + 0.4 * favourite)
            - 0.03 * positions
        )
        return np.asarray(expit(log_odds))

    def purchase_probability(self, users: Rows, items: Rows) -> Floats:
        """The true chance that a click leads to an order."""
        stock = self.stock
        log_odds = (
            -2.2 + 0.4 * stock.appeal[items] - (0.3 + self.shoppers.thrift[users]) * stock.dearness[items]
        )
        return np.asarray(expit(log_odds))

    def draw_users(self, rng: np.random.Generator, count: int) -> Rows:
        return rng.choice(self.users, count, p=self.shoppers.activity)

    def draw_entries(self, rng: np.random.Generator, users: Rows) -> Rows:
        """The item with which each visit begins, most often from a favourite category."""
        favourite = self.shoppers.categories[users, rng.integers(_FAVOURITE_CATEGORIES, size=len(users))]
        anywhere = rng.integers(self.categories, size=len(users))
        return self._draw_items(rng, np.where(rng.random(len(users)) < 0.7, favourite, anywhere))

    def draw_lists(self, rng: np.random.Generator, triggers: Rows, length: int) -> Rows:
        """The shop's own recommendations, a row per trigger. A repeat, or the trigger, becomes NO_ITEM."""
        shape = (len(triggers), length)
        own = self.stock.category[triggers][:, None]
        source = np.where(triggers[:, None] == NO_ITEM, 1, rng.random(shape))
        anywhere = rng.integers(self.categories, size=shape)
        items = self._draw_items(
            rng, np.select([source < 0.4, source < 0.5], [own, self.complement(own)], anywhere)
        )
        repeated = np.tril(items[:, :, None] == items[:, None, :], -1).any(axis=2)
        items[repeated | (items == triggers[:, None])] = NO_ITEM
        return np.take_along_axis(items, np.argsort(items == NO_ITEM, axis=1, stable=True), axis=1)

    def _draw_items(self, rng: np.random.Generator, categories: Rows) -> Rows:
        return np.searchsorted(self._exposure_ladder, categories + rng.random(categories.shape))

    @cached_property
    def _exposure_ladder(self) -> Floats:
        """Cumulative exposure, scaled so that category c climbs from c to c + 1."""
        stock = self.stock
        ladder = np.cumsum(stock.exposure / np.bincount(stock.category, stock.exposure)[stock.category])
        ladder[-1] = self.categories
        return ladder

"""How shoppers move through the shop: the same behaviour fills a log and drives a live server."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from afterclick.clock import SECOND
from afterclick.data.schema import EVENTS, INSTANT
from afterclick.simulation.shop import NO_ITEM, Floats, Instants, Rows, Shop

LIST_LENGTH = 10
PAGE_TIME = 60 * SECOND  # from one list of a visit to the next
MOST_PAGES = 6
MEAN_QUANTITY = 1.25  # of an order

_HOME_PAGE_SHARE = 0.1
_STAY_AFTER_A_CLICK = 0.8
_ABANDONED_CARTS = 0.1

SIMULATED_EVENTS = pa.schema(
    [
        *(field for field in EVENTS if field.name not in ("received_at", "requested_at")),
        ("true_probability", pa.float64()),  # of a click on an impression
    ]
)


class Pages(NamedTuple):
    """Pages that are waiting for their recommendations."""

    users: Rows
    triggers: Rows
    times: Instants

    def take(self, rows: Rows) -> "Pages":
        return Pages(self.users[rows], self.triggers[rows], self.times[rows])

    @property
    def scenarios(self) -> pa.Array:
        return pa.array(["product", "home"]).take((self.triggers == NO_ITEM).astype(np.int8))


# For each page: a request id, and a row of items padded with NO_ITEM.
Recommender = Callable[[Pages], tuple[pa.Array, Rows]]


def browse(
    shop: Shop, rng: np.random.Generator, starts: Instants, recommend: Recommender, most_requests: int
) -> Iterator[pa.Table]:
    """The events of visits that begin at `starts`, a page of every visit at a time.

    Each table is yielded before the next lists are asked for, so a live server can learn from it.
    """
    starts = starts[:most_requests]
    users = shop.draw_users(rng, len(starts))
    entries = np.where(rng.random(len(users)) < _HOME_PAGE_SHARE, NO_ITEM, shop.draw_entries(rng, users))
    arrivals = Pages(users, entries, starts).take(np.flatnonzero(entries != NO_ITEM))
    yield _events(shop, "click", arrivals.users, arrivals.triggers, arrivals.times)

    pages = Pages(users, entries, starts + SECOND)
    for _ in range(MOST_PAGES):
        if not len(pages.users):
            return
        most_requests -= len(pages.users)
        events, following = _react(shop, rng, pages, *recommend(pages))
        yield events
        staying = np.flatnonzero(rng.random(len(following.users)) < _STAY_AFTER_A_CLICK)
        pages = following.take(staying[:most_requests])


def _react(
    shop: Shop, rng: np.random.Generator, pages: Pages, request_ids: pa.Array, lists: Rows
) -> tuple[pa.Table, Pages]:
    """What shoppers do with their lists, and the page that each one's last click leads to."""
    page, positions = np.nonzero(lists != NO_ITEM)
    shown, items = pages.take(page), lists[page, positions]
    chance = shop.click_probability(shown.users, shown.triggers, items, shown.times, positions)
    clicks = np.flatnonzero(rng.random(len(items)) < chance)
    bought = rng.random(len(clicks)) < shop.purchase_probability(shown.users[clicks], items[clicks])
    carts = clicks[bought | (rng.random(len(clicks)) < _ABANDONED_CARTS)]
    orders = clicks[bought]
    order_values = shop.stock.price[items[orders]] * rng.geometric(1 / MEAN_QUANTITY, len(orders))

    def events(kind: str, rows: Rows, seconds_later: int | Rows, **amounts: Floats) -> pa.Table:
        source = shown.take(rows)
        return _events(
            shop,
            kind,
            source.users,
            items[rows],
            source.times + seconds_later * SECOND,
            request_id=request_ids.take(page[rows]),
            trigger_id=shop.item_ids.take(pa.array(source.triggers, mask=source.triggers == NO_ITEM)),
            position=positions[rows],
            scenario=source.scenarios,
            **amounts,
        )

    table = pa.concat_tables(
        [
            events("impression", np.arange(len(items)), 0, true_probability=chance),
            events("click", clicks, 5 + positions[clicks], revenue=shop.stock.click_charge[items[clicks]]),
            events("cart", carts, 30),
            events("purchase", orders, 45, value=order_values.round(2)),
        ]
    )
    last = clicks[np.diff(page[clicks], append=-1) != 0]
    return table, Pages(shown.users[last], items[last], shown.times[last] + PAGE_TIME)


def _events(shop: Shop, kind: str, users: Rows, items: Rows, times: Instants, **more: object) -> pa.Table:
    columns = {
        "timestamp": pa.array(times, INSTANT),
        "event": pa.repeat(kind, len(users)),
        "user_id": shop.user_ids.take(users),
        "item_id": shop.item_ids.take(items),
        **more,
    }
    return pa.table(
        [columns.get(field.name, pa.nulls(len(users), field.type)) for field in SIMULATED_EVENTS],
        schema=SIMULATED_EVENTS,
    )

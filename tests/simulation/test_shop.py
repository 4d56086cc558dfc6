import numpy as np
import pytest

from afterclick.clock import DAY
from afterclick.errors import InputError
from afterclick.simulation.shop import NO_ITEM, Shop


def log_odds(shop: Shop, users, trigger, item, time=0):
    chance = shop.click_probability(*map(np.asarray, (users, trigger, [item], time, 0)))
    return np.log(chance / (1 - chance))


def first_of(shop: Shop, category: int) -> int:
    return int(np.flatnonzero(shop.stock.category == category)[0])


@pytest.mark.parametrize(("spread", "differ"), [(1.0, True), (0.0, False)])
def test_users_differ_in_their_taste_for_similar_items_unless_that_is_switched_off(spread, differ):
    shop, users = Shop(taste_spread=spread), np.arange(500)
    item = first_of(shop, 3) + 1
    after_similar = log_odds(shop, users, first_of(shop, 3), item)
    after_unrelated = log_odds(shop, users, first_of(shop, 7), item)
    assert (after_similar - after_unrelated).std() == pytest.approx(1 if differ else 0, abs=0.1)


def test_an_item_does_better_after_its_complement():
    shop = Shop()
    item = first_of(shop, 3)
    after = {c: log_odds(shop, 0, np.flatnonzero(shop.stock.category == c), item).mean() for c in (2, 7)}
    assert after[2] > after[7] + 0.5


def test_items_rise_and_fall_with_time():
    assert np.ptp(log_odds(Shop(), 0, NO_ITEM, 5, np.arange(30) * DAY)) > 0.8


def test_a_list_holds_neither_a_repeat_nor_its_trigger_and_is_padded_at_the_end():
    shop = Shop(items=24, categories=4)
    triggers = np.arange(NO_ITEM, 24)
    for trigger, row in zip(triggers, shop.draw_lists(np.random.default_rng(0), triggers, 10), strict=True):
        items = row[row != NO_ITEM].tolist()
        assert items == row[: len(items)].tolist()
        assert len(set(items) - {trigger}) == len(items) > 0


def test_a_shop_needs_an_item_for_each_category():
    with pytest.raises(InputError, match="an item for each"):
        Shop(items=3, categories=4)

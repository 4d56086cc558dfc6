import weakref
from dataclasses import replace

import pytest

from afterclick.clock import DAY, MINUTE
from afterclick.retrieval.live import retrieve_for
from tests.support.logs import START, build, event
from tests.support.retrieval import IDS, PRODUCTS, Retrieval, history_of, kind_of


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    clicks = [("lamp0", 0)] * 30 + [("novel0", 5 * DAY)] * 15 + [("tent7", 5 * DAY)] * 2
    events = [event("click", f"u{n}", item_id, at) for n, (item_id, at) in enumerate(clicks)]
    return build(tmp_path_factory.mktemp("trending"), events, catalogue=PRODUCTS)


@pytest.fixture
def shop(dataset):
    aggregates, now = dataset.aggregate_history(), START + 5 * DAY + 20 * MINUTE
    return replace(Retrieval.of("trending"), aggregates=aggregates, now=now)


def test_recent_clicks_outweigh_old_ones(shop):
    assert shop.retrieve(count=1) == ["novel0"]
    assert replace(shop, now=START + 20 * MINUTE).retrieve(count=1) == ["lamp0"]


def test_one_click_in_a_quiet_hour_does_not_outweigh_a_bestseller(tmp_path):
    events = [event("click", f"u{n}", "lamp0", 0) for n in range(10)] + [
        event("click", "u", "tent0", 3 * DAY)
    ]
    aggregates = build(tmp_path, events, catalogue=PRODUCTS).aggregate_history()
    shop = replace(Retrieval.of("trending"), aggregates=aggregates, now=START + 3 * DAY + 20 * MINUTE)
    assert shop.retrieve(count=2) == ["lamp0", "tent0"]


def test_the_triggers_attribute_gets_a_turn_with_its_hottest_first(shop):
    tents = [item_id for item_id in shop.retrieve("tent0", count=11) if kind_of(item_id) == "tent"]
    assert tents[0] == "tent7" and len(tents) == 9


def test_it_fills_a_list_however_few_items_are_allowed_or_clicked(shop):
    in_stock = shop.selling([row | {"available": row["item_id"] in IDS[-3:]} for row in PRODUCTS])

    assert sorted(in_stock.retrieve("tent0", count=3)) == IDS[-3:]
    assert len(Retrieval.of("trending").retrieve(*IDS[:6], count=20)) == 20


def test_it_keeps_no_replaced_aggregates_in_memory(shop, dataset):
    aggregates, bound = dataset.aggregates(), shop.retriever.bind(shop.catalogue, shop.spec)
    retrieve_for(
        bound, shop.spec, shop.catalogue, aggregates, history_of(0), now=shop.now, trigger_ids=[], count=1
    )
    held = weakref.ref(aggregates)
    del aggregates
    assert held() is None

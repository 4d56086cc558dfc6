from dataclasses import replace

import pytest

from afterclick.clock import HOUR
from tests.support.logs import START, build
from tests.support.retrieval import PRODUCTS, Retrieval, visit_events


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its retriever has learnt nothing."""
    events = visit_events([["tent0", "lamp0"]] * 2 + [["tent0", "novel0"]] * 5 + [["kettle0", "tent0"]])
    dataset = build(tmp_path_factory.mktemp("links"), events, catalogue=PRODUCTS)
    return replace(Retrieval.of("links"), aggregates=dataset.aggregate_history(), now=START + 9 * HOUR)


def test_what_followed_the_trigger_most_comes_first(shop):
    assert shop.retrieve("tent0") == ["novel0", "lamp0"]
    assert shop.retrieve("tent0", count=1) == ["novel0"]


def test_it_knows_only_what_had_been_counted(shop):
    assert replace(shop, now=START + 2 * HOUR).retrieve("tent0") == ["lamp0"]


def test_without_a_trigger_that_has_links_there_is_nothing(shop):
    assert shop.retrieve() == shop.retrieve("guitar0") == shop.retrieve("unknown") == []

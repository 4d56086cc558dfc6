import numpy as np
import pytest

from afterclick.clock import DAY, MINUTE
from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.live import request_features
from afterclick.retrieval.retriever import with_scores
from afterclick.training.lists.sampling import ListSampler
from afterclick.training.lists.targets import Targets
from tests.support.logs import event
from tests.support.retrieval import IDS, Retrieval, dataset_of, order_events, planted_groups, visit_events

CLICKS, ORDERS = visit_events(planted_groups(300), users=50), planted_groups(300, sizes=(1, 8))
# Each line is known a refresh before the next, so any feature that could see one would.
LINES = order_events(ORDERS, pause=6 * MINUTE)


class Lists:
    def __init__(self, folder, events):
        self.events, self.dataset = events, dataset_of(folder, events)
        self.catalogue, self.targets = self.dataset.catalogue(), Targets.of(self.dataset)
        retriever = Retrieval.trained_on(self.dataset, candidates=len(IDS)).retriever
        self.retriever = retriever.bind(self.catalogue, self.dataset.spec)
        self.sampler = ListSampler(self.dataset, self.targets, seed=0)

    def each(self, chosen):
        lists = self.sampler.lists(chosen, self.retriever)
        return [lists.span(number, number + 1) for number in range(lists.requests)]

    def wanted(self, example):
        examples = self.targets.examples
        return examples.targets[examples.offsets[example] : examples.offsets[example + 1]].tolist()


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    return Lists(tmp_path_factory.mktemp("clicks"), CLICKS)


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return Lists(tmp_path_factory.mktemp("orders"), LINES)


@pytest.fixture(params=["clicks", "orders"])
def shop(request):
    return request.getfixturevalue(request.param)


def triggers_of(one):
    return [row for row in [*one.earlier_triggers[0].tolist(), int(one.trigger[0])] if row]


def test_a_list_has_each_target_once_among_other_items_and_no_trigger(shop):
    chosen = shop.sampler.usable()
    for example, one in zip(chosen, shop.each(chosen), strict=True):
        targets, others = one.items[one.clicked].tolist(), one.items[~one.clicked].tolist()
        assert sorted(targets) == sorted(set(shop.wanted(example)) - set(triggers_of(one))) != []
        assert others and not set(others) & {*targets, *triggers_of(one), *range(RESERVED_ROWS)}
        assert (one.list_weights > 0).all()


def test_a_lists_features_and_scores_are_those_that_serving_gives(shop):
    """Serving has heard nothing from the request's instant on, and so of no line of the order."""
    chosen, spec, catalogue = shop.sampler.usable()[-40:], shop.dataset.spec, shop.catalogue
    users = shop.targets.table["user_id"].take(chosen).to_pylist()
    for user_id, one in zip(users, shop.each(chosen), strict=True):
        now, (*earlier, trigger) = int(one.time[0]), catalogue.ids(triggers_of(one)) or [None]
        user_id = user_id if one.user_keys[0] else ""
        past = [
            HistoryEvent(kind, e["item_id"], e["timestamp"], e["timestamp"])
            for e in shop.events
            if e["user_id"] == user_id and e["timestamp"] < now
            for kind in {"click", e["event"]}
        ]
        live = request_features(
            spec,
            catalogue,
            shop.dataset.aggregate_history(),
            History().adding(past, 0),
            user_id=user_id,
            now=now,
            trigger_id=trigger,
            earlier_trigger_ids=earlier,
            candidates=catalogue.ids(one.items),
            context={},
        )
        live = with_scores(live, shop.retriever.scores(live), shop.retriever.columns)
        for name in ("history", "purchases", "earlier_triggers", "relations", "dense"):
            np.testing.assert_allclose(getattr(one, name), getattr(live, name), atol=1e-5, err_msg=name)
        assert one.column("retrieval.triggers") == live.column("retrieval.triggers") == len(triggers_of(one))


def test_an_orders_features_do_not_tell_what_else_is_in_it(orders, tmp_path):
    """Two logs differ only in the lines of their last order."""

    def features_by_item(name, lines):
        last = [
            event("purchase", "c0", i, 13 * DAY + n * 20 * MINUTE, order_id="z") for n, i in enumerate(lines)
        ]
        shop = Lists(tmp_path / name, LINES + last)
        shop.retriever = orders.retriever
        trigger = shop.catalogue.rows(["tent0"]).tolist()
        lists = [
            one for one in shop.each(shop.sampler.usable()[-1:].repeat(600)) if triggers_of(one) == trigger
        ]
        return {
            (int(one.user_keys[0]), int(row)): (
                one.request_dense.tobytes(),
                one.history.tobytes(),
                dense.tobytes(),
            )
            for one in lists
            for row, dense in zip(one.items, one.dense, strict=True)
        }

    first, second = (
        features_by_item("a", ["tent0", "tent1", "tent2"]),
        features_by_item("b", IDS[3::-3] + IDS[4:5]),
    )

    shared = first.keys() & second.keys()
    assert len({user for user, _ in shared}) == 2  # as the customer, and as a new visitor
    assert {row for _, row in shared} >= set(orders.catalogue.rows(IDS[1:5]).tolist())
    assert all(first[key] == second[key] for key in shared)


def test_beside_clicks_an_order_teaches_only_what_goes_with_a_strangers_cart(tmp_path):
    shop = Lists(tmp_path, CLICKS + order_events(ORDERS))
    chosen = shop.sampler.usable()

    lists = shop.each(chosen[shop.targets.examples.is_order[chosen]])

    assert lists and all(len(triggers_of(one)) > 1 for one in lists)
    assert not any(one.history.any() or one.purchases.any() for one in lists)

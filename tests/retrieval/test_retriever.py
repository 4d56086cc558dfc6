import random
import re
from dataclasses import replace

import numpy as np
import pytest

from afterclick.clock import DAY, HOUR, SECOND
from afterclick.retrieval.config import SOURCES, RetrievalConfig
from afterclick.retrieval.retriever import Retriever
from afterclick.training.device import CPU
from tests.support.logs import event
from tests.support.retrieval import (
    IDS,
    KINDS,
    PRODUCTS,
    Retrieval,
    dataset_of,
    examples_of,
    kind_of,
    order_events,
    planted_groups,
    visit_events,
)

EVENTS = visit_events(planted_groups(600)) + order_events(planted_groups(600, seed=1), users=600)
PAST = {"click": ["lamp1", "tent5", "tent6"], "purchase": ["novel2"]}
NEWCOMER = {"item_id": "new", "title": None, "category": None, "available": True}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Retrieval.trained_on(dataset_of(tmp_path_factory.mktemp("planted"), EVENTS))


def only(shop, source):
    config, weights = (
        replace(shop.retriever.config, sources=(source,)),
        {source: shop.retriever.weights[source]},
    )
    return replace(shop, retriever=replace(shop.retriever, config=config, weights=weights))


def assert_same_scores(some, every):
    assert some.keys() == every.keys()
    for column, scores in some.items():
        expected = {item_id: every[column][item_id] for item_id in scores}
        assert scores == pytest.approx(expected, abs=1e-6, nan_ok=True), column


@pytest.mark.parametrize("kind", KINDS)
def test_a_trigger_leads_to_its_kind(shop, kind):
    assert set(shop.retrieve(f"{kind}0")) == {f"{kind}{n}" for n in range(1, 10)}


def test_a_cart_leads_to_the_kinds_of_all_its_items(shop):
    assert {"tent", "lamp"} <= set(map(kind_of, shop.retrieve("tent0", "lamp0", count=18)))


@pytest.mark.parametrize(
    "triggers", [[], ["tent0"], ["tent0", "tent5", "lamp3"], ["never heard of"]], ids=str
)
def test_all_items_but_the_triggers_can_be_retrieved_each_once(shop, triggers):
    assert sorted(shop.retrieve(*triggers, count=100, **PAST)) == sorted(set(IDS) - set(triggers))


@pytest.mark.parametrize("triggers", [[], ["tent0"], ["lamp3", "tent0"]], ids=str)
def test_an_item_scores_the_same_alone_and_in_any_list(shop, triggers):
    every = shop.scores(*triggers, candidates=[*IDS, "unknown"], **PAST)
    lists = [["tent1"], ["lamp1"], ["unknown"], IDS[::-3], shop.retrieve(*triggers, **PAST)]
    for candidates in lists:
        assert_same_scores(shop.scores(*triggers, candidates=candidates, **PAST), every)


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_keeps_to_the_mask(shop, source):
    in_stock = shop.selling([row | {"available": row["item_id"][-1] in "0156"} for row in PRODUCTS])
    found = only(in_stock, source).retrieve("tent0", count=30, **PAST)
    assert found and "tent0" not in found and all(item_id[-1] in "0156" for item_id in found)


def test_a_narrow_mask_far_from_the_trigger_still_fills_the_list(shop):
    in_stock = shop.selling([row | {"available": row["category"] == "saddle"} for row in PRODUCTS])
    assert list(map(kind_of, in_stock.retrieve("tent0", count=8, **PAST))) == ["saddle"] * 8


@pytest.mark.parametrize("known", [{"title": "A tent!"}, {"category": "tent"}], ids=["title", "attribute"])
def test_an_item_added_since_training_is_retrieved_and_is_a_trigger(shop, known):
    unlike = NEWCOMER | {"item_id": "unlike"} | dict.fromkeys(known, "lamp")
    grown = shop.selling([unlike, NEWCOMER | known, *PRODUCTS])
    source = only(grown, "titles" if "title" in known else "trending")

    assert next(i for i in source.retrieve("tent0", count=70) if i not in IDS) == "new"
    assert list(map(kind_of, grown.retrieve("new", count=30))).count("tent") == 10
    assert kind_of(source.retrieve("new")[0]) == "tent"


@pytest.mark.parametrize(("source", "kind"), [("copurchase", "orders"), ("covisitation", "visits")])
def test_a_new_trigger_leads_to_what_goes_with_items_of_a_like_title(source, kind):
    examples = examples_of(**{kind: [["tent1", "lamp4"], ["kettle1", "novel4"]] * 20})
    untrained = Retriever.untrained(RetrievalConfig(sources=(source, "titles")), examples.catalogue)
    new = [NEWCOMER | {"item_id": name, "title": name.title()} for name in ("tent", "kettle")]

    grown = Retrieval(untrained.learning(examples, 0, CPU)).selling([*new, *PRODUCTS])

    assert [grown.retrieve(name)[0] for name in ("tent", "kettle")] == ["lamp4", "novel4"]


def test_a_reordered_catalogue_changes_nothing(shop):
    shuffled = shop.selling(random.Random(0).sample(PRODUCTS, len(PRODUCTS)))
    assert_same_scores(shuffled.scores("lamp3", "tent0", **PAST), shop.scores("lamp3", "tent0", **PAST))
    assert shuffled.retrieve("tent0", count=12, **PAST) == shop.retrieve("tent0", count=12, **PAST)


def test_an_item_that_has_left_the_catalogue_passes_nothing_on_to_another(shop):
    smaller = shop.selling([NEWCOMER, *PRODUCTS[:3], *PRODUCTS[4:]])
    kept = smaller.scores("tent0", candidates=IDS[:3] + IDS[4:])
    before, gone = shop.scores("tent0"), smaller.scores("tent0", candidates=["tent3", "new"])
    for column in [name for name in kept if re.search("titles|stand_in|smoothed", name)]:
        del kept[column], before[column]  # a word's rarity follows the catalogue

    assert_same_scores(kept, before)
    assert gone["covisitation.trigger"] == gone["copurchase.share"] == {"tent3": 0, "new": 0}
    assert np.isnan(list(gone["sequence.cosine"].values())).all()
    assert sorted(smaller.retrieve("tent0", count=100)) == sorted(["new", *IDS[1:3], *IDS[4:]])


def test_a_stored_retriever_answers_as_before(shop):
    stored = replace(shop, retriever=Retriever.from_bytes(shop.retriever.to_bytes()))

    assert stored.retriever.config == shop.retriever.config
    assert stored.retrieve("tent0", count=40, **PAST) == shop.retrieve("tent0", count=40, **PAST)
    assert_same_scores(stored.scores("tent0", **PAST), shop.scores("tent0", **PAST))


ROBOTS = {
    "clicks": [
        event("click", "robot", ("tent0", "lamp0")[n % 2], 24 * DAY + n * SECOND) for n in range(3000)
    ],
    "orders": [
        event("purchase", "robot", item_id, 20 * DAY + n * HOUR // 4, order_id=f"r{n}")
        for n in range(300)
        for item_id in ("tent0", "lamp0")
    ],
}


@pytest.mark.parametrize("robot", ROBOTS)
def test_one_robot_cannot_outvote_forty_shoppers(tmp_path, robot):
    pair = [["tent0", "tent1"]] * 40
    shoppers = visit_events(pair) + order_events(pair)
    shoppers = [
        row | {"user_id": f"+{row['user_id']}", "timestamp": row["timestamp"] + 22 * DAY} for row in shoppers
    ]

    shop = Retrieval.trained_on(dataset_of(tmp_path, EVENTS + shoppers + ROBOTS[robot]))

    assert shop.retrieve("tent0")[0] == "tent1"
    assert [source for source in SOURCES if only(shop, source).retrieve("tent0")[:1] == ["lamp0"]] == []

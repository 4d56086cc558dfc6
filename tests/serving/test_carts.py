import pytest

from afterclick.features.spec import MOST_TRIGGERS
from afterclick.serving.messages import RankRequest
from tests.support.server import ITEMS, click, item_ids, rank, send


def scores(client, **fields):
    return {item["item_id"]: item["score"] for item in rank(client, **fields)["items"]}


@pytest.mark.parametrize(
    ("fields", "triggers"),
    [
        ({}, []),
        ({"trigger_id": "a"}, ["a"]),
        ({"trigger_ids": ["a", "b", "a", "c"]}, ["b", "a", "c"]),
        ({"trigger_ids": ["a", "b"], "trigger_id": "a"}, ["b", "a"]),
    ],
)
def test_each_trigger_counts_once_at_its_newest_place(fields, triggers):
    assert RankRequest(user_id="u", **fields).triggers == triggers


@pytest.mark.parametrize("candidates", [ITEMS, None], ids=["given", "retrieved"])
def test_a_cart_of_one_is_a_trigger(client, candidates):
    as_cart = scores(client, trigger_ids=["i7"], candidates=candidates)
    assert as_cart == pytest.approx(scores(client, trigger_id="i7", candidates=candidates), abs=1e-4)


def test_the_newest_item_is_the_trigger_and_the_others_move_the_scores(client):
    assert rank(client, trigger_ids=["i3", "i7"])["trigger_id"] == "i7"
    assert scores(client, trigger_ids=["i3", "i7"]) != scores(client, trigger_ids=["i4", "i7"])


def test_the_model_reads_only_the_newest_items_of_a_large_cart(client):
    newest = scores(client, trigger_ids=ITEMS[-MOST_TRIGGERS:])
    assert scores(client, trigger_ids=ITEMS) == pytest.approx(newest, abs=1e-4)


def test_no_item_of_a_cart_is_retrieved_but_a_caller_may_offer_one(client):
    everything = set(item_ids(rank(client, candidates=None, trigger_id="unknown", k=2000)))

    assert set(item_ids(rank(client, candidates=None, trigger_ids=ITEMS, k=2000))) == everything - set(ITEMS)
    assert item_ids(rank(client, candidates=["i3"], trigger_ids=["i3", "i7"])) == ["i3"]


def test_an_item_scores_the_same_retrieved_or_given(client):
    retrieved = scores(client, candidates=None, trigger_ids=["i3", "i7"], k=5)
    for item_id, score in retrieved.items():
        given = scores(client, candidates=[item_id], trigger_ids=["i3", "i7"])
        assert given[item_id] == pytest.approx(score, abs=1e-4)


def test_a_cart_of_unknown_items_still_gets_a_list(client):
    assert len(rank(client, candidates=None, trigger_ids=["new", "newer"], explain=True)["items"]) == 20


def test_with_an_empty_cart_the_last_click_is_the_trigger(client):
    send(client, click("browser", "i5"))
    assert rank(client, user_id="browser", trigger_ids=[])["trigger_id"] == "i5"


@pytest.mark.parametrize("cart", ["i1", [""], [None], [["i1"]]], ids=str)
def test_a_malformed_cart_is_refused_by_name(client, cart):
    refusal = client.post("/v1/rank", json={"user_id": "u1", "trigger_ids": cart})
    assert refusal.status_code == 422 and "trigger_ids" in refusal.text

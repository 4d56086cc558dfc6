import json

import pytest

from afterclick.clock import HOUR, iso, wall_clock
from afterclick.serving import limits
from tests.support.server import eventually, in_process, item_ids, rank


def post(client, *items):
    response = client.post("/v1/items", json={"items": items})
    assert response.status_code == 200, response.text
    return response.json()


def retrieved(client, **fields):
    return rank(client, candidates=None, **fields)


def test_posted_items_are_recommended_and_work_as_triggers_on_every_replica(trained_home):
    with in_process(trained_home) as client, in_process(trained_home) as other:
        reply = post(
            client,
            {"item_id": "007", "title": "Steel water bottle", "ships_to": ["PL"], "rating": 4.5, "_rev": 1},
            {"item_id": 8, "title": "Glass water bottle", "group_id": "glass"},
        )
        assert reply.items() >= {"added": 2, "changed": 0, "items": 122, "unused_columns": ["_rev"]}.items()
        assert reply["other_columns"] == ["rating", "ships_to"]
        eventually(lambda: "007" in item_ids(retrieved(other, trigger_id="8", k=120)), 10)
        (item,) = retrieved(other, filter={"ships_to": "PL"}, fields=["rating"])["items"]
        assert (item["item_id"], item["rating"]) == ("007", 4.5)

        changes = [
            {"item_id": "007", "ships_to": [], "group_id": "glass"},
            {"item_id": "8", "available": False, "group_id": "glass"},
        ]
        assert post(other, *changes).items() >= {"added": 0, "changed": 2}.items()
        assert post(other, *changes)["changed"] == 0
        eventually(lambda: item_ids(rank(client, candidates=["007", "8"])) == ["007"], 10)
        assert not retrieved(client, filter={"ships_to": "PL"})["items"]


def test_a_new_price_changes_the_score(client):
    before = rank(client, candidates=["i1"])["items"]
    post(client, {"item_id": "i1", "price": 10**6})
    eventually(lambda: rank(client, candidates=["i1"], fields=["price"])["items"][0]["price"] == 10**6, 10)
    assert rank(client, candidates=["i1"])["items"] != before


@pytest.mark.parametrize(
    ("item", "field"),
    [
        ({}, "items[1].item_id"),
        ({"item_id": 1.5}, "items[1].item_id"),
        ({"item_id": " "}, "items[1].item_id"),
        ({"item_id": "a", "price": "cheap"}, "items[1].price"),
        ({"item_id": "a", "price": -1}, "items[1].price"),
        ({"item_id": "a", "available": "perhaps"}, "items[1].available"),
        ({"item_id": "a", "title": ["a"]}, "items[1].title"),
        ({"item_id": "a", "weight": float("nan")}, "items[1].weight"),
        ({"item_id": "a", "size": {"eu": 38}}, "items[1].size"),
        ({"item_id": "a", "timestamp": iso(wall_clock() + 12 * HOUR)}, "timestamp"),
        ({"item_id": "a", "": 1}, "items: the field ''"),
        ({"item_id": "i2", "price": 5}, "items has differing rows for one item: 'i2'"),
        (
            {"item_id": "a"} | dict.fromkeys(map(str, range(limits.ITEM_FIELDS)), 1),
            "items: they may have at most",
        ),
    ],
)
def test_a_bad_item_is_named_and_its_batch_changes_nothing(client, item, field):
    before = post(client, {"item_id": "i2", "price": 3})
    response = client.post("/v1/items", content=json.dumps({"items": [{"item_id": "i2", "price": 4}, item]}))
    assert response.status_code == 422
    assert response.json()["detail"].startswith(field)
    assert post(client, {"item_id": "i2", "price": 3}) == before | {"changed": 0}


@pytest.mark.parametrize("count", [0, limits.ITEMS + 1])
def test_a_batch_has_a_limit(client, count):
    response = client.post("/v1/items", json={"items": [{"item_id": "a"}] * count})
    assert (response.status_code, response.json()["detail"][:6]) == (422, "items:")

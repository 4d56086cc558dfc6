import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afterclick.features.history.row import History
from afterclick.online.store import OnlineHistories
from afterclick.serving import limits
from afterclick.serving.histories import Histories
from afterclick.serving.messages import RankRequest
from tests.support.server import click, in_process, item_ids, rank, send


def purchase(**fields):
    return {"events": [click("u1", "i1"), {"event": "purchase", "user_id": "u1", "item_id": "i1", **fields}]}


def test_health_and_docs_answer(client):
    assert client.get("/healthz").status_code == 200
    assert client.get("/readyz").json()["model"] == "v1"
    assert "https://" not in client.get("/docs").text
    assert client.get("/docs/assets/swagger-ui.css").status_code == 200


def test_a_server_without_a_model_is_alive_but_not_ready(local_settings):
    with in_process(local_settings, "wall") as client:
        refusal = client.post("/v1/rank", json={"user_id": "u1"})

        assert client.get("/healthz").status_code == 200
        assert client.get("/readyz").status_code == refusal.status_code == 503
        assert "afterclick run" in refusal.json()["detail"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"user_id": None}, "user_id"),
        ({"user_id": ""}, "user_id"),
        ({"user_id": 17850.0}, "user_id"),
        ({"user_id": True}, "user_id"),
        ({"user_id": "a\0b"}, "user_id"),
        ({"user_id": "u" * (limits.ID_LENGTH + 1)}, "user_id"),
        ({"candidates": "i1"}, "candidates"),
        ({"candidates": ["i1", 2.0]}, "candidates[1]"),
        ({"candidates": ["i1"] * (limits.CANDIDATES + 1)}, "candidates"),
        ({"candidate": ["i1"]}, "candidate"),
        ({"k": 0}, "k"),
        (dict.fromkeys(map(str, range(2000))), "body"),
        ({"bids": {"i1": float("nan")}}, "bids.i1"),
        ({"bids": {"i1": -1}}, "bids.i1"),
        ({"context": {"device": {"nested": "x"}}}, "context.device"),
        ({"timestamp": "2200-01-01T00:00:00Z"}, "timestamp"),
    ],
)
def test_a_malformed_rank_request_is_refused_by_field(client, fields, named):
    response = client.post("/v1/rank", content=json.dumps({"user_id": "u1", **fields}))

    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"{named}: ")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (purchase(value=float("nan")), "events[1].value"),
        (purchase(value=float("inf")), "events[1].value"),
        (purchase(value=1e300), "events[1].value"),
        (purchase(revenue=-1), "events[1].revenue"),
        (purchase(event="like"), "events[1].event"),
        (purchase(timestamp="2025-03-17 10:00"), "events[1].timestamp"),
        (purchase(timestamp="9999-01-01T00:00:00Z"), "timestamp"),
        ({"events": [click("u1", "i1")] * (limits.EVENTS + 1)}, "events"),
    ],
)
def test_a_batch_with_one_bad_event_stores_nothing(client, shared_home, body, named):
    histories = OnlineHistories(shared_home)
    before = histories.read(["u1"])

    response = client.post("/v1/events", content=json.dumps(body))

    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"{named}: ")
    assert histories.read(["u1"]) == before != [History()]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 100_000, b'{"user_id": "\\ud800"}'], ids=len)
def test_a_body_that_is_not_json_is_refused(client, body):
    response = client.post("/v1/rank", content=body)

    assert response.status_code == 422
    assert response.json()["detail"].startswith("body: Invalid JSON")


@pytest.mark.parametrize("announced", [True, False])
def test_an_oversized_body_is_refused(client, announced):
    body = b" " * (limits.BODY_BYTES + 1)

    assert client.post("/v1/events", content=body if announced else iter([body])).status_code == 413


def test_a_whole_number_is_the_same_id_as_its_digits(client):
    big = 2**53 + 1
    reply = rank(client, user_id=big, candidates=[big, str(big), 7], exclude=[7], bids={str(big): 2})
    event = click(str(big), big, request_id=reply["request_id"], event_id=big)

    assert item_ids(reply) == [str(big)]
    assert send(client, event, {**event, "event_id": str(big)}) == {"accepted": 1, "duplicates": 1}
    assert rank(client, user_id=str(big))["trigger_id"] == str(big)


def test_an_optional_id_that_is_empty_is_left_out(client):
    event = click("blank", "i1", request_id="", event_id="", scenario="")

    assert send(client, event, event) == {"accepted": 2, "duplicates": 0}
    assert rank(client, user_id="blank", trigger_id="", scenario="")["trigger_id"] == "i1"


def test_context_values_become_the_text_that_a_file_gives():
    request = RankRequest.from_json(b'{"user_id": "u", "context": {"hour": 13, "app": true, "town": null}}')

    assert request.context == {"hour": "13", "app": "true", "town": None}


def test_requests_at_the_limits_are_answered(client):
    longest = "\x01" * limits.ID_LENGTH  # six bytes each in JSON, and so in the request id
    candidates = [f"{number:036}" for number in range(limits.CANDIDATES)]

    reply = rank(client, user_id=longest, trigger_id=longest, candidates=candidates, scenario="\x01" * 64)
    shown = [click(longest, item_id, event="impression", request_id=reply["request_id"]) for item_id in "ab"]

    assert len(reply["items"]) == limits.CANDIDATES
    assert send(client, *shown) == {"accepted": 2, "duplicates": 0}


def test_a_burst_is_refused_although_the_event_loop_does_the_scoring(trained_home, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_RANK_REQUESTS", 2)

    async def burst(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as http:
            return await asyncio.gather(*(http.post("/v1/rank", json={"user_id": "u1"}) for _ in range(5)))

    with in_process(trained_home, "wall") as client:
        answers = client.portal.call(burst, client.app)

    assert sorted(answer.status_code for answer in answers) == [200, 200, 503, 503, 503]


def test_overload_is_refused_while_earlier_requests_still_wait(trained_home, monkeypatch):
    release, read = threading.Event(), Histories.read

    async def held_up(histories, *ids):
        await asyncio.to_thread(release.wait, 30)
        return await read(histories, *ids)

    monkeypatch.setattr(limits, "OPEN_RANK_REQUESTS", 2)
    monkeypatch.setattr(Histories, "read", held_up)

    with in_process(trained_home) as client, ThreadPoolExecutor(3) as pool:
        answers = as_completed(
            [pool.submit(client.post, "/v1/rank", json={"user_id": "u1"}) for _ in range(3)]
        )
        first = next(answers).result()
        alive = client.get("/healthz")
        release.set()

        assert (first.status_code, first.headers["retry-after"], alive.status_code) == (503, "1", 200)
        assert [answer.result().status_code for answer in answers] == [200, 200]
        assert rank(client)["items"]


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
@pytest.mark.parametrize("path", ["/v1/rank", "/v1/events"])
def test_generated_requests_get_documented_answers(client, path, mode):
    operation = schemathesis.openapi.from_dict(client.get("/openapi.json").json())[path]["POST"]

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        response = client.post(path, content=json.dumps(case.body, default=repr))

        assert response.status_code in (200, 422)
        operation.validate_response(response, case=case)

    check()

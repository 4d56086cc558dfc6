"""What one user can do to the reports and to other users' lists, through the API."""

import pytest

from afterclick.clock import HOUR, iso
from afterclick.online.catalogue import update_catalogue
from afterclick.online.forget import forget
from tests.released.home import prometheus_totals
from tests.support.server import click, eventually, in_process, item_ids, rank, send


@pytest.fixture
def client(trained_home):
    with in_process(trained_home) as client:
        yield client


@pytest.fixture
def hours(trained_shop):
    return lambda count: iso(trained_shop.dataset.summary.last + int(count * HOUR))


def total(client, name):
    series = prometheus_totals(client).items()
    return sum(value for labels, value in series if labels.startswith(f"afterclick_{name}_total"))


def shown(user_id, reply):
    request_id = reply["request_id"]
    return [click(user_id, item, request_id=request_id) | {"event": "impression"} for item in item_ids(reply)]


def test_resent_impressions_and_repeated_clicks_count_once(client):
    reply = rank(client, user_id="p", candidates=["i10", "i11", "i12"])
    batch = shown("p", reply)
    assert [send(client, *batch) for _ in range(2)] == [
        {"accepted": 3, "duplicates": 0},
        {"accepted": 0, "duplicates": 3},
    ]
    send(client, *(click("p", "i10", request_id=reply["request_id"], event_id=n) for n in range(8)))
    invented = batch[0] | {"item_id": "i13"}
    answer = send(client, invented, invented | {"event": "click"})
    assert answer == {"accepted": 1, "duplicates": 0, "not_returned": 1}
    assert (total(client, "impressions"), total(client, "clicks")) == (3, 1)


def test_a_client_that_reports_no_impressions_still_gets_its_triggers(client):
    send(client, click("p", "i10", request_id=rank(client, user_id="p")["request_id"]))
    assert rank(client, user_id="p")["trigger_id"] == "i10"


def test_clicks_on_an_item_that_was_never_shown_change_no_other_list(trained_shop, tmp_path, hours):
    def others_list(name, clicks):
        with in_process(trained_shop.copy_home(tmp_path / name)) as client:
            request_id = rank(client, user_id="bot", timestamp=hours(1))["request_id"]
            send(client, *(click("bot", "i99", request_id=request_id, event_id=n) for n in range(clicks)))
            return rank(client, trigger_id="i1", candidates=None, k=120, timestamp=hours(1.2))["items"]

    assert others_list("attacked", 1000) == others_list("quiet", 0)


def test_forget_takes_a_users_clicks_out_of_other_lists_at_once(client, trained_home, hours):
    def others_list():
        return item_ids(rank(client, trigger_id="i1", candidates=None, k=120, timestamp=hours(1.1)))

    send(client, *(click("bot", item, timestamp=hours(1)) for item in ("i1", "i99")))
    before = others_list()
    forget(trained_home, "bot")
    eventually(lambda: others_list() != before, seconds=10)


def test_only_the_catalogues_items_are_retrieved(client, trained_home, hours, tmp_path):
    def retrieved(at):
        return set(item_ids(rank(client, trigger_id="i1", candidates=None, k=2000, timestamp=hours(at))))

    send(client, *(click(f"p{n}", item) for n in range(100) for item in ("i1", "undefined", "coming")))
    retrieved(1)  # which waits for a refresh
    (tmp_path / "new.csv").write_text("item_id\ncoming\n")
    update_catalogue(trained_home, tmp_path / "new.csv")

    eventually(lambda: "coming" in retrieved(1), seconds=10)
    assert retrieved(1) == {"coming", *(f"i{number}" for number in range(120))} - {"i1"}
    assert "undefined" in item_ids(rank(client, candidates=["undefined", "i2"]))

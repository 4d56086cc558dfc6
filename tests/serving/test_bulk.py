import json

import pandas as pd
import pytest
from sqlalchemy import func, select
from typer.testing import CliRunner

import afterclick
from afterclick.cli.main import app
from afterclick.clock import HOUR, iso
from afterclick.config.rules import Rules
from afterclick.db.database import open_database
from afterclick.deployment.store import open_deployments
from afterclick.eventlog.tables import requests
from afterclick.online.catalogue import update_catalogue
from tests.support.server import click, in_process, item_ids, rank, send

USERS = [*(f"u{n}" for n in range(12)), "007", "=1+1"]
REQUEST = {"k": 5, "scenario": "email", "fields": ["price"], "exclude_purchased": True, "new_item_share": 0.1}


@pytest.fixture(scope="module")
def served(trained_shop, tmp_path_factory):
    """A home in an experiment, with rules, a new item and live events, and what its server then answered."""
    folder = tmp_path_factory.mktemp("bulk")
    home = trained_shop.copy_home(folder)
    deployments = open_deployments(home)
    deployments.start_experiment("trial", ["passthrough"], 0.5)
    deployments.set_rules({"email": Rules(pin={"i9": 2}, filter={"not": {"item_id": "i1"}})})
    (folder / "items.csv").write_text("item_id,title,price\nfresh,Teapot,9\ni9,@SUM(A1),1\n")
    update_catalogue(home, folder / "items.csv")
    at = trained_shop.dataset.summary.last + HOUR
    with in_process(home) as client:
        earlier = {"timestamp": iso(at - HOUR // 2)}
        send(client, click("007", "i5", **earlier), click("u1", "i9", event="purchase", **earlier))
        asked = {"candidates": None, "timestamp": iso(at), **REQUEST}
        replies = {user_id: rank(client, user_id=user_id, **asked) for user_id in USERS}
    return home, iso(at), replies


def recommend(home, *words):
    result = CliRunner().invoke(
        app, ["recommend", *map(str, words), f"--home={home.home}"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def logged(home):
    with open_database(home).connect() as connection:
        return connection.scalar(select(func.count()).select_from(requests))


def test_each_user_gets_the_servers_list_and_nothing_is_logged(served, tmp_path):
    home, at, replies = served
    (tmp_path / "users.csv").write_text("\n".join(["User ID", *USERS, "u0"]))
    files, before = ["--users", tmp_path / "users.csv", "-o", tmp_path / "out.parquet"], logged(home)

    printed = recommend(home, *files, "--at", at, "--request", json.dumps(REQUEST), "--json")

    found = pd.read_parquet(tmp_path / "out.parquet")
    assert json.loads(printed)["rows"] == len(found) == 5 * len(USERS) and logged(home) == before
    assert found.drop(columns="score").to_dict("records") == [
        {"user_id": user_id, **{name: reply[name] for name in ("trigger_id", "model", "arm")}}
        | {"rank": place, "item_id": item["item_id"], "price": item["price"]}
        for user_id, reply in replies.items()
        for place, item in enumerate(reply["items"], start=1)
    ]
    assert list(found.score) == pytest.approx(
        [i["score"] for r in replies.values() for i in r["items"]], abs=1e-5
    )
    assert set(found.model) == {"v1", "passthrough"} and {"fresh", "i9"} <= set(found.item_id)
    assert replies["007"]["trigger_id"] == "i5" and "i9" not in item_ids(replies["u1"])
    pd.testing.assert_frame_equal(
        afterclick.recommend(users=USERS, home=home.home, timestamp=at, **REQUEST), found
    )


def test_each_item_gets_the_champions_list_for_a_new_visitor(trained_home):
    with in_process(trained_home) as client:
        at = client.get("/readyz").json()["now"]
        replies = [
            rank(client, user_id="stranger", trigger_id=i, candidates=None, timestamp=at) for i in ("i7", 8)
        ]

    found = afterclick.recommend(items=["i7", 8], home=trained_home.home, timestamp=pd.Timestamp(at))

    assert list(found.columns) == ["trigger_id", "model", "rank", "item_id", "score"]
    assert found.groupby("trigger_id", sort=False).item_id.agg(list).to_dict() == {
        reply["trigger_id"]: item_ids(reply) for reply in replies
    }


def test_a_customer_has_all_their_purchases_on_a_new_device(trained_home):
    bought = [f"i{n}" for n in range(40)]
    with in_process(trained_home) as client:
        send(client, *(click("laptop", item_id, event="purchase") for item_id in bought))
        send(client, click("laptop", "i50", customer_id="c1"))
        at = (pd.Timestamp(client.get("/readyz").json()["now"]) + pd.Timedelta(minutes=1)).isoformat()
        asked = {"k": 100, "exclude_purchased": True, "timestamp": at}
        served = item_ids(rank(client, user_id="phone", customer_id="c1", candidates=None, **asked))

    users = pd.DataFrame({"user_id": "phone", "customer_id": ["c1", None]})
    found = afterclick.recommend(users=users, home=trained_home.home, **asked)

    is_customer = found.customer_id == "c1"
    assert list(found.item_id[is_customer]) == served and set(found.trigger_id[is_customer]) == {"i50"}
    assert not set(served) & set(bought) and set(found.item_id[~is_customer]) & set(bought)
    own = afterclick.recommend(users=["laptop"], home=trained_home.home, **asked)
    assert set(own.trigger_id) == {"i50"} and not set(own.item_id) & set(bought)


def test_a_spreadsheet_runs_nothing_in_the_csv(served, tmp_path):
    (tmp_path / "users.csv").write_text("Shopper,trigger_id\n=1+1,-i3\n")
    files = [
        "--users",
        tmp_path / "users.csv",
        "--set=data.users.columns.user_id=Shopper",
        "-o",
        tmp_path / "out.csv",
    ]

    recommend(served[0], *files, "-k", 2, "--scenario=email", "--request", '{"fields": ["title"]}')

    found = pd.read_csv(tmp_path / "out.csv").iloc[1]
    assert list(found[["user_id", "trigger_id", "item_id", "title"]]) == ["'=1+1", "'-i3", "i9", "'@SUM(A1)"]


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        ("user_id\nu1\n", ["--items=ids.csv"], "either --users or --items"),
        ("name\nu1\n", [], "user_id"),
        ("user_id\n", [], "has no rows"),
        ("user_id,trigger_id\n,i1\n", [], "user_id is missing"),
        ("user_id\nu1\n", ["-o", "out.xlsx"], "must end in .parquet or .csv"),
        ("user_id\nu1\n", ["-o", "ids.csv"], "would replace ids.csv"),
        ("user_id\nu1\n", ["-k", "0"], "k: Input should be greater"),
        ("user_id\nu1\n", ["--request", "{filter}"], "--request is not JSON"),
        ("user_id\nu1\n", ["--request", '{"filter": {"x": 1}}'], "filter: the catalogue has no column 'x'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(served, tmp_path, monkeypatch, content, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids.csv").write_text(content)

    with pytest.raises(afterclick.InputError, match=message):
        recommend(served[0], "--users=ids.csv", "-o", "out.csv", *words)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"ids.csv": content}

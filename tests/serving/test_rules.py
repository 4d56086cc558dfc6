"""Rules as a shop meets them: over HTTP, from the command line and in a run."""

import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.progress import silent
from tests.support.server import eventually, in_process, item_ids, rank, send
from tests.support.trained import QUICK

UPDATE = """\
item_id,title,ships_to,stock,group_id
i1,Red shirt S,PL|DE,3,shirt
i2,Red shirt M,PL|DE,4,shirt
i3,Mug,PL,5,
i4,Kettle,DE,6,
fresh,Teapot,DE,7,
"""


def command(home, *words):
    return CliRunner().invoke(app, [*map(str, words), f"--home={home.home}"], catch_exceptions=False)


@pytest.fixture(scope="module")
def shop(trained_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    home = trained_shop.copy_home(folder)
    (folder / "items.csv").write_text(UPDATE)
    with in_process(home) as client:
        columns = (f"--set=data.items.columns.{name}={name}" for name in ("ships_to", "stock"))
        assert command(home, "catalogue", "update", folder / "items.csv", *columns).exit_code == 0
        eventually(lambda: "fresh" in item_ids(rank(client, candidates=None, k=2000)))
        yield home, client


def test_a_request_with_every_rule(shop):
    _, client = shop
    send(client, {"event": "purchase", "user_id": "buyer", "item_id": "i4"})

    reply = rank(
        client,
        user_id="buyer",
        candidates=None,
        filter={"ships_to": ["PL", "DE"], "stock": {"max": 6}, "not": {"title": "Teapot"}},
        boost=[{"filter": {"stock": 4}, "factor": 1000}],
        pin={"i3": 1},
        exclude_purchased="30d",
        fields=["title", "stock", "ships_to"],
    )

    assert all(0 < item.pop("score") < 1 for item in reply["items"])
    assert reply["items"] == [
        {"item_id": "i3", "title": "Mug", "stock": 5, "ships_to": ["PL"]},
        {"item_id": "i2", "title": "Red shirt M", "stock": 4, "ships_to": ["PL", "DE"]},
    ]
    assert isinstance(reply["items"][0]["stock"], int)


def test_an_unknown_candidate_keeps_its_id_and_has_empty_fields(shop):
    (item,) = rank(shop[1], candidates=["nothing"], fields=["item_id", "title"])["items"]

    assert (item["item_id"], item["title"]) == ("nothing", None)


@pytest.mark.parametrize("candidates", [None, ["i5", "i6"]])
def test_a_pin_does_not_put_an_item_on_its_own_page(shop, candidates):
    listed = item_ids(rank(shop[1], candidates=candidates, trigger_id="i3", pin={"i3": 1, "i4": 2}))

    assert "i3" not in listed and listed[1] == "i4"


def test_an_added_item_gets_its_share_and_the_first_catalogue_does_not(shop):
    def listed(share):
        return item_ids(rank(shop[1], candidates=None, k=10, trigger_id="i7", new_item_share=share))

    assert "fresh" in listed(0.5)
    assert [item for item in listed(0.5) if item != "fresh"] == [i for i in listed(0) if i != "fresh"][:9]


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"filter": {"colour": "red"}}, "filter: the catalogue has no column 'colour'."),
        ({"filter": {"stock": "3"}, "candidates": []}, "filter.stock: the column's type is number"),
        ({"filter": {"price": {"min": "cheap"}}}, "filter: a range of price has min, max or both"),
        ({"filter": "price < 10"}, "filter: Input should be an object"),
        ({"boost": [{"filter": {"x": 1}, "factor": 2}]}, "boost[0].filter: the catalogue has no column 'x'."),
        ({"boost": [{"filter": {}, "factor": "2"}]}, "boost[0].factor: Input should be a valid number"),
        ({"fields": ["titel"]}, "fields: the catalogue has no column 'titel'. Did you mean title?"),
        ({"fields": ["_added_at"]}, "fields: the catalogue has no column"),
        ({"pin": {f"i{n}": n + 1 for n in range(101)}}, "pin: Dictionary should have at most 100 items"),
        ({"exclude_purchased": "a month"}, "exclude_purchased: give a period"),
    ],
)
def test_a_wrong_rule_is_refused_by_name(shop, fields, detail):
    refusal = shop[1].post("/v1/rank", json={"user_id": "u1", **fields})

    assert refusal.status_code == 422 and refusal.json()["detail"].startswith(detail)


def test_a_merchandiser_changes_a_scenarios_rules_while_serving(shop, tmp_path):
    (home, client), file = shop, tmp_path / "rules.yaml"

    def listed(scenario):
        return set(item_ids(rank(client, candidates=None, scenario=scenario)))

    file.write_text("rules: {cart: {filter: {shipsto: PL}}}")
    with pytest.raises(InputError, match=r"rules\.cart\.filter: .* Did you mean ships_to"):
        command(home, "rules", "set", file)

    file.write_text(
        "rules: {'*': {filter: {stock: {min: 5}}}, cart: {filter: {ships_to: PL}, pin: {gone: 1}}}"
    )
    assert "'gone' is pinned" in command(home, "rules", "set", file).stderr
    eventually(lambda: listed("cart") == {"i3"})
    assert listed("home") == listed(None) == {"i3", "i4", "fresh"}
    assert "i7" not in client.get("/", params={"user": "u1", "candidates": "i3, i7"}).text.replace(
        "i3, i7", ""
    )

    file.write_text(shown := command(home, "rules", "show").stdout)
    assert command(home, "rules", "set", file).stdout == shown
    file.write_text("rules: {}")
    command(home, "rules", "set", file)
    eventually(lambda: len(listed("cart")) == 20)


def test_a_run_checks_its_rules_before_it_trains(shop, trained_shop):
    rules = ["rules.cart.filter={ships_to: PL}", "rules.home.filter={price: cheap}"]

    with pytest.raises(InputError, match=r"rules\.home\.filter\.price: "):
        steps.validate(Run.new(shop[0]), load_config(trained_shop.config_path, [*QUICK, *rules]), silent)


def test_a_run_puts_its_rules_live_with_its_model(trained_shop, trained_home):
    run = Run(trained_home, trained_shop.run.name)
    config = load_config(trained_shop.config_path, [*QUICK, "rules.cart.pin={i9: 1}"])
    run.write("config", config.model_dump(mode="json"))

    steps.deploy(run, wait_seconds=1, needs_server=False)

    assert open_deployments(trained_home).state().rules == config.rules

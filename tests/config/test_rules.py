import pytest

from afterclick.config.filters import MOST_CONDITIONS, MOST_DEPTH, MOST_VALUES
from afterclick.config.load import load_config, load_rules, parse_config
from afterclick.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(rules):
        (tmp_path / "rules.yaml").write_text(f"rules: {rules}")
        return load_rules(tmp_path / "rules.yaml")

    return load


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {"brand": "acme"}


def test_a_configs_rules_survive_a_runs_record(tmp_path):
    (tmp_path / "c.yaml").write_text("""
        data: {events: e.csv}
        rules:
          "*": {filter: {price: {min: 1}}, exclude_purchased: 30d}
          404: {pin: {71053: 1}, boost: [{filter: {brand: acme}, factor: 2}]}
    """)
    config = load_config(tmp_path / "c.yaml", ["rules.cart.new_item_share=0"])

    assert config.rules["404"].pin == {"71053": 1} and config.rules["cart"].new_item_share == 0
    assert (
        parse_config(config.model_dump(mode="json")).rules
        == config.rules
        == (load_rules(tmp_path / "c.yaml", ["rules.cart.new_item_share=0"]))
    )


def test_the_limits_themselves_are_allowed(load):
    conditions = [{"brand": "acme"}] * (MOST_CONDITIONS - 1) + [{"item_id": [1] * (MOST_VALUES - 63)}]

    assert load({"a": {"filter": nested(MOST_DEPTH)}, "b": {"filter": {"any": conditions}}}).keys() == {
        "a",
        "b",
    }


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("", "has no `rules`"),
        ("{filter: {brand: acme}}", 'put filter under the name of a scenario, or under "*"'),
        ("{cart: {filtre: {}}}", "unknown key rules.cart.filtre. Did you mean rules.cart.filter?"),
        ("{cart: {filter: {brand: }}}", "rules.cart.filter: brand takes text, a number"),
        ("{cart: {filter: {since: 2024-01-01}}}", "since takes text"),
        ("{cart: {filter: {price: .nan}}}", "price takes text"),
        ("{cart: {filter: {price: {above: 3}}}}", "a range of price has min, max or both"),
        ("{cart: {filter: {price: {min: '3'}}}}", "and they are numbers"),
        ("{cart: {filter: {not: [a]}}}", "not takes a filter"),
        ("{cart: {filter: {any: []}}}", "any takes a list of one or more filters"),
        ("{cart: {pin: {a: 1, b: 1}}}", "rules.cart.pin: two items have the same place"),
        ("{cart: {pin: {a: 0}}}", "rules.cart.pin.a: Input should be greater than or equal to 1"),
        ("{cart: {exclude_purchased: 30}}", 'give a period such as "30d"'),
        ("{cart: {boost: [{filter: {}, factor: -1}]}}", "rules.cart.boost.factor"),
        ({"cart": {"filter": nested(MOST_DEPTH + 1)}}, "nested at most 4 deep"),
        ({"cart": {"filter": {"any": [{}] * (MOST_CONDITIONS + 1)}}}, "at most 64 conditions"),
        ({"cart": {"boost": [{"filter": {"a": [1] * 1001}, "factor": 2}] * 10}}, "10,000 values in all"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_named(load, rules, message):
    with pytest.raises(InputError) as refusal:
        load(rules)
    assert message in str(refusal.value)

import json
from dataclasses import asdict

import pytest

from afterclick.config.load import parse_config
from afterclick.config.recipe import Recipe
from afterclick.errors import InputError
from afterclick.features.spec import FeatureSpec


def config_of(model=None, **features):
    return parse_config({"data": {"events": "events.csv"}, "features": features, "model": model})


def recipe_of(**features):
    config = config_of(**features)
    return Recipe.of(config.feature_spec(), config.model, config.train)


def test_types_make_another_recipe_but_their_order_and_the_word_category_do_not():
    plain = recipe_of(item_columns=["size", "colour"])
    typed = recipe_of(item_columns={"tags": "list", "rating": "number"})

    assert recipe_of(item_columns={"size": "category", "colour": "category"}).name == plain.name != typed.name
    assert recipe_of(item_columns={"rating": "number", "tags": "list"}).name == typed.name
    assert "typed" not in plain.canonical_settings  # which the name is a hash of
    assert Recipe.model_validate_json(typed.model_dump_json()) == typed
    assert FeatureSpec(**json.loads(json.dumps(asdict(typed.features)))) == typed.features


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"rating": "float"},
            "features.user_columns: rating has the type 'float'. Known: category, number, list",
        ),
        ([{"rating": "number"}], "features.user_columns: give names, as in"),
        ("rating", "features.user_columns: give names, as in"),
    ],
)
def test_a_wrong_form_is_explained(columns, message):
    with pytest.raises(InputError, match=message):
        config_of(user_columns=columns)


def test_a_model_without_dense_features_refuses_what_it_would_ignore():
    with pytest.raises(InputError, match="would ignore photo"):
        config_of({"counts": False}, item_columns={"photo": "vector", "tags": "list"}).feature_spec()


def test_a_column_on_whose_type_live_models_differ_is_kept_as_text():
    old, new = config_of(item_columns=["size"]), config_of(item_columns={"size": "number", "tags": "list"})
    both = new.features.with_columns_of([old.feature_spec(), new.feature_spec()])
    assert both.types("item") == {"size": "category", "tags": "list"}

import numba
import numpy as np
import pytest

from afterclick.features.definitions.registry import FeatureSet


def filled(features):
    fill_row, row = features.row_filler(), np.zeros(len(features.columns), np.float32)
    numba.njit(lambda row: fill_row(3.0, row))(row)
    return dict(zip(features.columns, row.tolist(), strict=True))


def test_each_version_of_a_feature_fills_a_column_of_its_own():
    features = FeatureSet("x")
    features.declare(version=1, name="size", meaning="Twice x.")(lambda x: 2 * x)
    features.declare(version=2, name="size", meaning="The square of x.")(lambda x: x * x)
    assert filled(features) == {"size": 6, "size@2": 9}


def test_a_formula_that_gives_no_number_is_an_error():
    features = FeatureSet("x")
    features.declare(version=1, name="forgotten", meaning="Nothing.")(lambda x: None)
    with pytest.raises(numba.TypingError):
        filled(features)


def test_a_feature_needs_its_own_name_and_a_meaning():
    features = FeatureSet("x")
    features.declare(version=1, name="size", meaning="x.")(lambda x: x)
    for mistake in ({"name": "size", "meaning": "Again."}, {"name": "other"}):
        with pytest.raises(ValueError, match=mistake["name"]):
            features.declare(version=1, **mistake)(lambda x: x)

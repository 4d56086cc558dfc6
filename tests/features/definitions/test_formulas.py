"""Each declared feature against its literal version, which a new feature needs too."""

from collections import defaultdict

import numpy as np
import pytest

from afterclick.clock import DAY
from afterclick.features.columns import FORMAT_1_COLUMNS, FORMAT_1_REQUEST_COLUMNS
from afterclick.features.compute import COLUMNS, REQUEST_COLUMNS
from tests.support.literal_features import Log, Request
from tests.support.logs import build, random_events, requests_of


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """By column, the kernel's and the literal values, in a busy shop and for a user with a long past."""
    found = defaultdict(lambda: ([], []))
    for events in (
        random_events(11, users=15, requests=200, span=2 * DAY),
        random_events(12, users=1, requests=400, span=50 * DAY),
    ):
        log, built = Log(events), list(requests_of(build(tmp_path_factory.mktemp("log"), events)).values())
        for each in built[:: len(built) // 60]:
            request = Request(log, each.request_id, each.user_id, int(each.features.time[0]))
            for literal in (request.features(), *map(request.features_of, each.item_ids)):
                for column, value in literal.items():
                    found[column][1].append(float(value))
            for column in (*COLUMNS, *REQUEST_COLUMNS):
                found[column][0].extend(each.features.column(column).tolist())
    return found


@pytest.mark.parametrize("column", [*COLUMNS, *REQUEST_COLUMNS])
def test_a_feature_equals_its_literal_version(values, column):
    computed, literal = values[column]
    assert literal, "add it to tests/support/literal_features.py"
    assert computed == pytest.approx(literal, rel=1e-5, abs=1e-6, nan_ok=True)
    assert np.nanstd(literal) > 0


def test_no_released_feature_is_removed():
    assert set(FORMAT_1_COLUMNS) <= set(COLUMNS) and set(FORMAT_1_REQUEST_COLUMNS) <= set(REQUEST_COLUMNS)
